"""Reads a cluster profile from a TOML file or a mapping."""

from typing import TypeAlias

from distscore.core.errors import InputError, listed, require_choice
from distscore.profiles.batch import QUEUES, BatchProfile
from distscore.profiles.local import LocalProfile
from distscore.profiles.profile import Profile
from distscore.profiles.standing import StandingProfile
from distscore.toml_files import FileOrKeys, keys_of

ProfileLike: TypeAlias = FileOrKeys | Profile

MANAGERS: dict[str, type[Profile]] = {
    "local": LocalProfile,
    "standing": StandingProfile,
    **dict.fromkeys(QUEUES, BatchProfile),
}


def read_profile(profile: ProfileLike) -> Profile:
    if isinstance(profile, Profile):
        return profile
    keys, base = keys_of(profile, "cluster profile")
    if "manager" not in keys:
        raise InputError(f"The cluster profile lacks the key manager. Choose from: {listed(MANAGERS)}.")
    require_choice("manager", keys["manager"], MANAGERS)
    return MANAGERS[keys["manager"]].parse(keys, base)
