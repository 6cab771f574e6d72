# The steps of installing, upgrading and removing. Each script of the .deb and the .rpm calls some of them.
# None changes the cluster, /etc/jsvd or /var/lib/jsvd.
home=/usr/lib/jsvd
local_unit=/etc/systemd/system/jsvd.service
umask 022

python() {
    environment=$($home/find-python) && "$environment/bin/python" -I "$@"
}

has_systemd() {
    [ -d /run/systemd/system ]
}

# A virtual environment's unit hides the package's. A copy from `systemctl edit --full` does too, but runs the package.
is_hidden() {
    [ -f $local_unit ] && ! grep -q '^ExecStart=/usr/bin/jsvd ' $local_unit
}

forget_bytecode() {
    find $home -name __pycache__ -prune -exec rm -rf {} +
}

# qmaster restarts its shims when the file's modification time changes, which in rare cases costs a job. So the
# file that it runs is a copy, replaced in one step and with the time of the one before. Running shims go on.
place_shim() {
    install -m 755 $home/jsvshim.dist $home/jsvshim.new
    [ ! -e $home/jsvshim ] || touch -r $home/jsvshim $home/jsvshim.new
    mv -f $home/jsvshim.new $home/jsvshim
}

configure() {
    place_shim
    systemd-sysusers jsvd.conf
    # The service cannot write bytecode, and without it a restart takes longer than jobs can wait.
    python -m compileall -q -f $home/modules
}

start_new_version() {
    reload_units
    if is_hidden; then
        echo "jsvd: $local_unit belongs to another installation, which stays in use."
        echo "To change over to this package, run /usr/bin/jsvd init, and see: man jsvd-upgrading"
        return
    fi
    if has_systemd; then
        # Only the service, and only if it is running. The socket stays open, and jobs wait on it.
        systemctl try-restart jsvd.service || echo "jsvd did not restart. See why: journalctl -u jsvd" >&2
    fi
    if [ ! -e /etc/jsvd ]; then
        echo "jsvd is installed, and not yet in use. Next: jsvd init, and see: man jsvd-install"
    elif has_systemd && ! systemctl is-active --quiet jsvd.socket; then
        # As after a removal, which disabled the service but left jsv_url as it was.
        echo "jsvd is not running, so its shim gets no answer. To start it: systemctl enable --now jsvd"
    fi
}

before_removal() {
    python -m jsvd.install.removal || :
    if ! is_hidden && command -v systemctl >/dev/null; then
        if has_systemd; then
            systemctl stop jsvd.socket jsvd.service || :
        fi
        systemctl disable --quiet jsvd.service jsvd.socket || :
    fi
    forget_bytecode
    rm -f $home/jsvshim $home/jsvshim.new
}

reload_units() {
    if has_systemd; then
        systemctl daemon-reload || :
    fi
}
