"""Reads a cluster profile from a TOML file or a mapping."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from distscore.errors import InputError, listed, require_choice
from distscore.places import refuse_credentials
from distscore.profiles.batch import QUEUES, BatchProfile
from distscore.profiles.local import LocalProfile
from distscore.profiles.profile import Profile
from distscore.profiles.standing import StandingProfile

ProfileLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Profile

MANAGERS: dict[str, type[Profile]] = {
    "local": LocalProfile,
    "standing": StandingProfile,
    **dict.fromkeys(QUEUES, BatchProfile),
}


def read_profile(profile: ProfileLike) -> Profile:
    if isinstance(profile, Profile):
        return profile
    if isinstance(profile, Mapping):
        keys = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in profile.items()}
        return _parsed(keys, None)
    refuse_credentials(os.fspath(profile))
    try:
        keys = tomllib.loads(Path(profile).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the cluster profile {profile}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The cluster profile {profile} is not valid TOML in UTF-8: {error}.") from error
    return _parsed(keys, Path(profile).absolute().parent)


def _parsed(keys: Mapping[str, Any], base: Path | None) -> Profile:
    if "manager" not in keys:
        raise InputError(f"The cluster profile lacks the key manager. Choose from: {listed(MANAGERS)}.")
    require_choice("manager", keys["manager"], MANAGERS)
    return MANAGERS[keys["manager"]].parse(keys, base)
