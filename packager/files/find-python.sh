#!/bin/sh
# Prints the virtual environment that jsvd runs in: that of the system's own python3 if jsvd has one for it,
# or else that of the newest Python in /usr/bin. It is chosen at each start, so it follows a system upgrade.
found=
for version in @PYTHONS@; do
    [ -f "/usr/bin/python$version" ] || continue
    if [ -z "$found" ] || [ /usr/bin/python3 -ef "/usr/bin/python$version" ]; then
        found=$version
    fi
done
if [ -z "$found" ]; then
    echo "jsvd needs /usr/bin/pythonX.Y, where X.Y is one of: @PYTHONS@. Install one of them." >&2
    exit 1
fi
echo "/usr/lib/jsvd/python$found"
