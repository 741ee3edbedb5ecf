"""`siltmq user`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from siltmq._cli.client.options import AsJson, Target, Yes, command_group, targeted
from siltmq._cli.client.remote import Remote, asking
from siltmq._cli.commands.user import credentials
from siltmq._cli.commands.user.credentials import UserName, user_path
from siltmq._cli.commands.user.rights import HELP, read_rights
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.prompts import confirm, new_password
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

user = command_group("Manage users, their passwords, tokens, keys and rights.")
user.add_typer(credentials.token, name="token")
user.add_typer(credentials.key, name="key")

_EVERYONE = "*"
OwnName = Annotated[str | None, Argument(metavar="USER", help="By default, yourself.")]
Ruled = Annotated[str, Argument(metavar="USER", help="Or * for all users of the tenant.")]
Rights = Annotated[list[str], Argument(metavar="RIGHT", help=HELP)]
Host = Annotated[str, Option(metavar="ADDRESS", help="Only from this IP address.")]
PasswordFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="With the new password. Else it is asked for, or read from stdin."),
]


@user.command()
@targeted
def create(
    name: UserName,
    *,
    allow: Annotated[
        list[str] | None,
        Option(metavar="RIGHT", help=f"Only these rights; it may repeat. {HELP}"),
    ] = None,
    no_rights: Annotated[bool, Option("--no-rights", help="None at all, for now.")] = False,
    admin: Annotated[bool, Option("--admin", help="It may do everything, everywhere.")] = False,
    password_file: PasswordFile = None,
    no_password: Annotated[
        bool, Option("--no-password", help="It logs in by token, key or certificate.")
    ] = False,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Create a user, with every right on its tenant's topics, groups and transactional ids.

    Example: siltmq user create ann --tenant acme

    Example: siltmq user create bi --tenant acme --allow read:topic:orders --allow read:group:bi
    """

    if no_rights + admin + bool(allow) > 1:
        raise CommandError("give only one of --allow, --no-rights and --admin")
    if no_password and password_file:
        raise CommandError("give only one of --password-file and --no-password")
    rights = read_rights(allow or ()) if allow or no_rights else None
    with asking(target, "a user") as remote:
        password = None if no_password else new_password(printable(name), password_file)
        fields = {"name": name, "password": password, "is_admin": admin, "rights": rights}
        reply = remote.post("users", fields)
        told = printable(f"Created user {reply['name']} in tenant {reply['tenant']}.")
        print(json.dumps(reply) if as_json else told)


@user.command("list")
@targeted
def list_users(*, as_json: AsJson = False, target: Target) -> None:
    """Show the tenant's users. An administrator who names no tenant sees those of all.

    Example: siltmq user list --tenant acme
    """
    from siltmq._cli.commands.user.view import print_users

    with asking(target, "users") as remote:
        reply = remote.get("users", {"every_tenant": None if target.tenant else "true"})
        if as_json:
            print(json.dumps(reply))
        else:
            print_users(reply["users"])


@user.command()
@targeted
def show(name: OwnName = None, *, as_json: AsJson = False, target: Target) -> None:
    """Show a user's rights, tokens and keys.

    Example: siltmq user show ann
    """
    from siltmq._cli.commands.user.view import print_user

    with asking(target, "a user") as remote:
        reply = remote.get(user_path(_named_or_own(remote, name)))
        if as_json:
            print(json.dumps(reply))
        else:
            print_user(reply)


@user.command()
@targeted
def password(
    name: OwnName = None,
    *,
    password_file: PasswordFile = None,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Set a user's password.

    Example: siltmq user password --user ann
    """

    with asking(target, "a user") as remote:
        name = _named_or_own(remote, name)
        fields = {"password": new_password(printable(name), password_file)}
        reply = remote.patch(user_path(name), fields)
        print(json.dumps(reply) if as_json else printable(f"Set the password of {reply['name']}."))


@user.command("set")
@targeted
def set_role(
    name: UserName,
    *,
    admin: Annotated[bool, Option("--admin/--no-admin", help="It may do everything, or not.")],
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Say whether a user is an administrator.

    Example: siltmq user set ann --admin
    """

    with asking(target, "a user") as remote:
        reply = remote.patch(user_path(name), {"is_admin": admin})
        told = f"{reply['name']} is {'an' if reply['is_admin'] else 'no'} administrator."
        print(json.dumps(reply) if as_json else printable(told))


@user.command()
@targeted
def delete(name: UserName, *, yes: Yes = False, as_json: AsJson = False, target: Target) -> None:
    """Delete a user with its tokens, keys, rules and quotas. Its connections end.

    Example: siltmq user delete ann --yes
    """

    with asking(target, "a user") as remote:
        confirm(f"Delete user {printable(name)}, and end its connections?", yes)
        reply = remote.delete(user_path(name))
        print(json.dumps(reply) if as_json else f"Deleted user {printable(reply['deleted'])}.")


@user.command(
    "allow",
    help="Give a user rights.\n\nExample: siltmq user allow bi read,describe-configs:topic:'pay*'",
)
@user.command(
    "deny",
    help="Deny a user rights, whatever allows them.\n\n"
    "Example: siltmq user deny '*' delete:topic:orders --tenant acme",
)
@targeted
def add_rules(
    context: Context,
    name: Ruled,
    rights: Rights,
    *,
    host: Host = "*",
    as_json: AsJson = False,
    target: Target,
) -> None:
    from siltmq._cli.commands.user.view import print_rules

    rules = read_rights(rights, user=name, host=host, permission=str(context.info_name))
    with asking(target, "rules") as remote:
        _act_in_tenant_of(remote, name, target)
        reply = remote.post("acls", {"acls": rules})
        if as_json:
            print(json.dumps(reply))
        else:
            print_rules(reply["acls"])


@user.command()
@targeted
def revoke(
    name: Ruled,
    rights: Rights,
    *,
    denial: Annotated[bool, Option("--denial", help="The rules are those that deny.")] = False,
    host: Host = "*",
    yes: Yes = False,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Delete rules, as `siltmq user rules` lists them.

    Example: siltmq user revoke ann 'all:topic:*'
    """

    rules = read_rights(rights, user=name, host=host, permission="deny" if denial else "allow")
    count = len({str(rule) for rule in rules})
    with asking(target, "rules") as remote:
        _act_in_tenant_of(remote, name, target)
        confirm(f"Delete {counted(count, 'rule')} of {printable(name)}?", yes)
        reply = remote.post("acls/delete", {"acls": rules})
        told = f"Deleted {counted(len(reply['acls']), 'rule')}."
        print(json.dumps(reply) if as_json else told, flush=True)
        if missing := count - len(reply["acls"]):
            raise CommandError(
                f"{counted(missing, 'rule')} didn't exist, though a wider one may;"
                " see `siltmq user rules`"
            )


@user.command("rules")
@targeted
def list_rules(
    name: Annotated[str | None, Argument(metavar="USER", help="Only this one's.")] = None,
    *,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Show a tenant's access rules, which are Kafka's ACLs.

    Example: siltmq user rules ann
    """
    from siltmq._cli.commands.user.view import print_rules

    with asking(target, "rules") as remote:
        _act_in_tenant_of(remote, name or _EVERYONE, target)
        reply = remote.get("acls", {"user": name})
        if as_json:
            print(json.dumps(reply))
        else:
            print_rules(reply["acls"])


def _named_or_own(remote: Remote, name: str | None) -> str:
    if name is None and (name := remote.get("me")["user"]) is None:
        raise CommandError("name a user, or log in as one")
    return name


def _act_in_tenant_of(remote: Remote, name: str, target: Target) -> None:
    """A rule counts only in its user's tenant."""
    if name != _EVERYONE and target.tenant is None:
        remote.act_in(remote.get(user_path(name))["tenant"])
