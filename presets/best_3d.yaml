# best, with a further network that sees the axial, coronal and sagittal planes. For cohorts of whole scans.
preset: best
networks:
  three_views:
    {architecture: compact, channels: grey+mask, crop: {view: orthogonal}, field_mm: 32, input_px: 32, epochs: 30, learning_rate: 0.004}
stacks:
  best: [pretrained, compact, three_views, radiomics]
