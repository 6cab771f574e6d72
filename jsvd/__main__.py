from jsvd.cli import main

main(prog_name="jsvd")
