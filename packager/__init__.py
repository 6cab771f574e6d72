"""`make dist`: builds the wheel, the .deb and the .rpm. docs/install.md describes what they hold."""
