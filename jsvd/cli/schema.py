"""`jsvd schema`"""

import json

import click


@click.command("schema")
def command() -> None:
    """Print a JSON Schema of the policy, for editors."""
    from jsvd.policy.json_schema import json_schema
    from jsvd.rules import BUILTINS

    click.echo(json.dumps(json_schema(BUILTINS), indent=2))
