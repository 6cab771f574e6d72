#compdef qwhy
_arguments \
    '(-)--check[what the policy would do to this job]:*:qsub argument:_files' \
    '(-)--usage[what your recent jobs asked for and used]' \
    '(-)--help[print the usage]'
