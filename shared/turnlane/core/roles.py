"""What an API key may do."""

from enum import StrEnum

from turnlane.core.errors import Forbidden


class Role(StrEnum):
    """Each role includes the rights of the roles listed before it."""

    READ = "read"
    SUPPORT = "support"
    FULL = "full"

    def covers(self, needed: "Role") -> bool:
        return self is Role.FULL or self is needed or needed is Role.READ

    def require(self, needed: "Role", what: str = "This", param: str | None = None) -> None:
        if not self.covers(needed):
            raise Forbidden(
                f'{what} needs a key with the role "{needed}", and this key has the role "{self}". '
                f"`turnlane keys create --role {needed}` makes one.",
                code="role_not_allowed",
                param=param,
            )
