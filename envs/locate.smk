# Lets the launcher run commands in the very environments that the rules use.
rule locate:
    output:
        "{name}-{digest}.prefix",
    log:
        "{name}-{digest}.log",
    conda:
        "{name}.yaml"
    shell:
        'printf %s "$CONDA_PREFIX" >{output:q} 2>{log:q}'
