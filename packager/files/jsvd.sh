#!/bin/sh
environment=$(/usr/lib/jsvd/find-python) || exit
unset PYTHONHOME # `module load` may have set it for another Python
exec "$environment/bin/jsvd" "$@"
