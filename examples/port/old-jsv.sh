#!/bin/sh
# A small JSV of the usual kind. It speaks Grid Engine's protocol by itself, so it runs on any machine.
while read -r word name value; do
  case "$word $name" in
    'START '*) slots=1; echo STARTED ;;
    'PARAM pe_max') slots=$value ;;
    'BEGIN '*)
      if [ "$slots" -gt 64 ]; then
        echo 'RESULT STATE REJECT A job may have 64 slots.'
      else
        echo 'RESULT STATE ACCEPT'
      fi ;;
    'QUIT '*) exit ;;
  esac
done
