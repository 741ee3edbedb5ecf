"""The routes for users, their API tokens and their access keys. `core.access` decides who may."""

from collections.abc import Sequence
from http import HTTPStatus

from fastapi import APIRouter
from pydantic import BaseModel, Field

from siltmq._broker.access.credentials import token_id_of
from siltmq._broker.access.model import User
from siltmq._broker.access.rules import Acl, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._errors import invalid_request
from siltmq._http.admission.rules import Calling, needs, needs_login
from siltmq._http.bodies import Body, RoomyRoute
from siltmq._http.fields import Deleted, SpanMs, Text
from siltmq._http.refusals import REFUSALS
from siltmq._http.routes.acls import MAX_RULES, Right, right_in
from siltmq._loop.turns import Turns


class NewUser(Body):
    name: Text
    password: Text | None = Field(None, repr=False, description="Without one, it needs a token.")
    tenant: Text | None = Field(None, description="By default, the caller's.")
    is_admin: bool = False
    rights: list[Right] | None = Field(
        None,
        max_length=MAX_RULES,
        description="By default, all on its tenant's topics, groups and transactional ids.",
    )


class UserChanges(Body):
    password: Text | None = Field(None, repr=False)
    is_admin: bool | None = None
    rights: list[Right] | None = Field(
        None, max_length=MAX_RULES, description="They replace all rules that name the user."
    )


class NewToken(Body):
    label: Text = ""
    lifetime: SpanMs | None = Field(None, description="By default it doesn't expire.")


class NewKey(Body):
    """What is left out is generated."""

    access_key: Text | None = None
    secret_key: Text | None = Field(None, repr=False)


class ShownToken(BaseModel):
    id: str
    label: str
    created_ms: int
    expires_ms: int | None


class ShownKey(BaseModel):
    access_key: str
    created_ms: int


class ListedUser(BaseModel):
    name: str
    tenant: str
    is_admin: bool
    has_password: bool
    created_ms: int
    tokens: list[ShownToken]
    keys: list[ShownKey]


class ShownUser(ListedUser):
    rights: list[Right]


class UserList(BaseModel):
    users: list[ListedUser]


class Identity(BaseModel):
    user: str | None
    tenant: str
    is_admin: bool


class IssuedToken(BaseModel):
    id: str
    token: str = Field(repr=False, description="It is shown only here.")
    expires_ms: int | None


class IssuedKey(BaseModel):
    access_key: str
    secret_key: str | None = Field(repr=False, description="Only here, and only if generated.")


def user_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1", route_class=RoomyRoute, responses=REFUSALS)
    users, credentials = core.access.users, core.access.credentials

    def shown(user: User) -> ShownUser:
        rights = [Right.model_validate(right_in(acl)) for acl in users.acls_of(user)]
        return ShownUser(**vars(_listed(user)), rights=rights)

    @router.get("/me")
    @needs_login
    async def show_caller(caller: Calling) -> Identity:
        """Whom the broker takes the caller for, and in which tenant it acts."""
        return Identity(user=caller.user, tenant=caller.tenant, is_admin=caller.is_admin)

    @router.post("/users", status_code=HTTPStatus.CREATED)
    @needs_login
    async def create_user(wanted: NewUser, caller: Calling) -> ShownUser:
        """Create a user. 409 if the name is taken, in any tenant."""
        name, acls = wanted.name, _acls(wanted.name, wanted.rights)
        if wanted.tenant == "":
            raise invalid_request("the tenant's name is empty")
        return shown(
            await users.create(caller, name, wanted.password, wanted.tenant, wanted.is_admin, acls)
        )

    @router.get("/users")
    @needs(Operation.DESCRIBE, Resource.CLUSTER)
    async def list_users(caller: Calling, every_tenant: bool = False) -> UserList:
        """The tenant's users. An administrator may ask for those of every tenant."""
        listed, turns = [], Turns()
        for user in users.describe_all(caller, every_tenant):
            listed.append(_listed(user))
            await turns.step()
        return UserList(users=listed)

    @router.get("/users/{user}")
    @needs_login
    async def show_user(user: str, caller: Calling) -> ShownUser:
        """A user with its rights. A user may see itself."""
        return shown(users.describe(caller, user))

    @router.patch("/users/{user}")
    @needs_login
    async def change_user(user: str, changes: UserChanges, caller: Calling) -> ShownUser:
        """Change what is named. A user may change its own password."""
        acls = _acls(user, changes.rights)
        if (changes.password, changes.is_admin, acls) == (None, None, None):
            raise invalid_request("give password, is_admin or rights")
        return shown(await users.change(caller, user, changes.password, changes.is_admin, acls))

    @router.delete("/users/{user}")
    @needs_login
    async def delete_user(user: str, caller: Calling) -> Deleted:
        """With its tokens, keys, rules and quotas. Its connections end."""
        await users.remove(caller, user)
        return Deleted(deleted=user)

    @router.post("/users/{user}/tokens", status_code=HTTPStatus.CREATED)
    @needs_login
    async def create_token(user: str, wanted: NewToken, caller: Calling) -> IssuedToken:
        """A token with all of the user's rights. A user may make its own."""
        issued = await credentials.create_token(caller, user, wanted.lifetime, wanted.label)
        return IssuedToken(id=issued.id, token=issued.secret, expires_ms=issued.expires_ms)

    @router.delete("/users/{user}/tokens/{token}")
    @needs_login
    async def delete_token(user: str, token: str, caller: Calling) -> Deleted:
        """By its id. A user may delete its own."""
        await credentials.remove_token(caller, user, token_id := token_id_of(token))
        return Deleted(deleted=token_id)

    @router.post("/users/{user}/keys", status_code=HTTPStatus.CREATED)
    @needs_login
    async def create_key(user: str, wanted: NewKey, caller: Calling) -> IssuedKey:
        """An access key, with which RocketMQ's clients log in as the user."""
        issued = await credentials.create_key(caller, user, wanted.access_key, wanted.secret_key)
        secret = issued.secret if wanted.secret_key is None else None
        return IssuedKey(access_key=issued.id, secret_key=secret)

    @router.delete("/users/{user}/keys/{key}")
    @needs_login
    async def delete_key(user: str, key: str, caller: Calling) -> Deleted:
        """The connections that it has signed for end."""
        await credentials.remove_key(caller, user, key)
        return Deleted(deleted=key)

    return router


def _acls(user: str, rights: Sequence[Right] | None) -> list[Acl] | None:
    return None if rights is None else [right.for_user(user) for right in rights]


def _listed(user: User) -> ListedUser:
    return ListedUser(
        name=user.name,
        tenant=user.tenant,
        is_admin=user.is_admin,
        has_password=bool(user.verifiers),
        created_ms=user.created_ms,
        tokens=[
            ShownToken(id=t.id, label=t.label, created_ms=t.created_ms, expires_ms=t.expires_ms)
            for t in user.tokens.values()
        ],
        keys=[ShownKey(access_key=k.id, created_ms=k.created_ms) for k in user.keys.values()],
    )
