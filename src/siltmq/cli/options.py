"""The options of every command that acts on a running broker."""

from typing import Annotated

from typer import Option

DEFAULT_SERVER = "http://127.0.0.1:9080"

Server = Annotated[str, Option(metavar="URL", help="The broker's HTTP port.")]
AsJson = Annotated[bool, Option("--json", help="Print the reply as JSON.")]
