# A true 3D network on cubes around the nodule. For cohorts of scans; it takes masks where there are any.
learn_from_ratings: true
training: {epochs: 16, epoch_images: 1400, batch_size: 32, learning_rate: 0.004, weight_decay: 0.05, schedule: cosine, keep: last}
networks:
  cubes: {architecture: compact_3d, channels: grey+mask, field_mm: 36, input_px: 24}
primary: cubes
