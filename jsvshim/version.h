/* The version of jsvd, stated only here: pyproject.toml reads this line, and the packages take it from the wheel. */
#define VERSION "0.2.0"
