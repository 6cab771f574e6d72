complete -o default -W '--check --usage --help' qwhy
