"""Making one live environment, with its arguments, its time limit and its wrappers."""

import inspect
import logging
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from pydantic import ValidationError

from purerl.core.errors import InputError, NeedsWrapper, RunError, suggestion
from purerl.core.simulator import Simulator
from purerl.envs.adapters.batches import Rows, simulator_rows
from purerl.envs.adapters.bullet import connect_privately, uses_bullet
from purerl.envs.adapters.generators import same_first_draws
from purerl.envs.adapters.varied import Varied
from purerl.envs.adapters.vector import is_vector, vector_rows
from purerl.envs.adapters.wrappers import AnyGym, WithOptions, accepts
from purerl.envs.games.joint import Joint
from purerl.envs.games.zoo import Tupled, from_pettingzoo, has_tuples, is_pettingzoos, lists_its_rewards
from purerl.envs.ids import canonical
from purerl.envs.importing import import_module, not_installed
from purerl.envs.names import find_env, find_wrapper
from purerl.envs.spaces import GameSpace
from purerl.envs.tasks import TIME_LIMITS
from purerl.experiments.as_text import as_typed
from purerl.experiments.experiment import adapter
from purerl.experiments.sections import EnvConfig, Wrapper
from purerl.experiments.variation import drawn
from purerl.system.commands import missing, quoted

Env: TypeAlias = gymnasium.Env[Any, Any]
EnvFactory: TypeAlias = Callable[..., Any]
"""A class or function that makes an environment of any Gym generation."""
_NO_OPTIONS = "env.options would have no effect: this environment's reset() takes no options."


@contextmanager
def opened(
    config: EnvConfig, factory: EnvFactory | None = None, *, render: bool = False
) -> Iterator[Env | Rows]:
    """An environment that is closed afterwards. A failure to close must not cost a run, or hide its error."""
    # What an import draws must not shift what the first copy draws. `make_env` reports a failure.
    with same_first_draws(), suppress(Exception, SystemExit):
        _ = factory or find_env(config)
    with same_first_draws():
        env = make_env(config, factory, render=render)
    try:
        yield env
    except NeedsWrapper as error:
        wrappers = [each if each.kwargs else each.name for each in config.wrappers]
        value = as_typed([*wrappers, error.wrapper])
        raise InputError(f"{error} {quoted('--set', f'env.wrappers={value}')}") from None
    finally:
        try:
            env.close()
        except (Exception, SystemExit) as error:
            logging.getLogger("purerl").warning(f"Closing the environment failed: {error!r}")


def make_env(config: EnvConfig, factory: EnvFactory | None = None, *, render: bool = False) -> Env | Rows:
    """One live environment with its wrappers. `factory` takes the place of `config.id`."""
    limit = config.kwargs.get("max_episode_steps", None)
    if limit is not None and (
        isinstance(limit, bool) or not isinstance(limit, int | float) or not 1 <= limit < 1e15
    ):
        raise InputError(
            f"env.kwargs.max_episode_steps = {limit!r}: should be a number of steps, at least 1."
        )
    try:
        found = find_env(config, factory)
        render_mode = "rgb_array" if render else None
        build = partial(_build, found, limit=int(limit) if limit else None, render_mode=render_mode)
        if config.vary:
            return _varied(found, config, partial(make_env, factory=factory, render=render))
        raw, limit = build(dict(config.kwargs))
        is_tupled = has_tuples(raw) and not is_vector(raw) and not _is_simulator(raw)
        if is_tupled and not (is_tupled := lists_its_rewards(raw)):  # its first episode is still to come
            AnyGym(raw).close()
            raw, _ = build(dict(config.kwargs))
        if is_vector(raw) or _is_simulator(raw):
            return _as_rows(raw, config, limit)
        wrappers = [(find_wrapper(config, each), each) for each in config.wrappers]
        if uses_bullet(getattr(raw, "unwrapped", raw)):
            connect_privately(raw)
        # Wrappers written for old Gym want to see its API and its spaces, so they go on first.
        while wrappers and not isinstance(raw, gymnasium.Env) and not _is_modern(wrappers[0][0]):
            raw = _wrap(raw, *wrappers.pop(0))
        raw = from_pettingzoo(raw, masks=config.masks) if is_pettingzoos(raw) else raw
        env: Env = raw if isinstance(raw, Joint) else AnyGym(raw, render_mode)
        if wrappers and isinstance(env.observation_space, GameSpace):
            raise InputError(f"{wrappers[0][1].name} wraps a Gymnasium environment, and this is a game.")
        env = gymnasium.wrappers.TimeLimit(env, limit) if limit else env
        for each in wrappers:
            env = wrapped if isinstance(wrapped := _wrap(env, *each), gymnasium.Env) else AnyGym(wrapped)
        env = Tupled(env, masks=config.masks) if is_tupled else env
        if config.options:
            _require_taker(env, is_built_in=factory is None and canonical(config.id) in TIME_LIMITS)
            env = WithOptions(env, config.options)
    except (InputError, RunError):
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        needs_pygame = "pygame" in str(error)
        raise InputError(missing("video", config.id) if needs_pygame else f"{config.id}: {error}") from None
    except ModuleNotFoundError as error:
        raise InputError(not_installed(f"The environment {config.id}", error)) from error
    except (Exception, SystemExit) as error:
        raise RunError(f"Making the environment {config.id} failed:\n{traceback.format_exc()}") from error
    return env


def takes_whole_numbers(found: Any, name: str) -> bool:
    """Whether an argument of what `find_env` gives is declared as an int."""
    types = _declared(_creator(found), name)
    return "int" in types and "float" not in types


def _varied(found: Any, config: EnvConfig, make: Callable[[EnvConfig], Env | Rows]) -> Varied:
    whole = {name: takes_whole_numbers(found, name) for name in config.vary}
    _as_arguments(_creator(found), {**config.kwargs, **drawn(config.vary, 0, whole)}, "env.vary")

    def one(arguments: Mapping[str, Any]) -> Env:
        if not isinstance(env := make(config.with_arguments(arguments)), gymnasium.Env):
            env.close()
            raise InputError("env.vary makes each episode's environment anew, which a batched one cannot be.")
        return env

    return Varied(one, lambda seed: drawn(config.vary, seed, whole))


def _is_simulator(made: Any) -> bool:
    if Simulator in type(made).__mro__:
        return True
    reset = getattr(made, "reset", None)
    return inspect.ismethod(reset) and "slots" in inspect.signature(reset).parameters


def _as_rows(made: Any, config: EnvConfig, limit: int | None) -> Rows:
    try:
        if config.wrappers or limit:
            raise InputError(
                "env.wrappers and a time limit apply to single environments, and this one is batched. "
                "Leave them out, and apply them inside the function that makes it."
            )
        if config.options and not accepts(made.reset, "options"):
            raise InputError(_NO_OPTIONS)
        if is_vector(made):
            return vector_rows(made, config.options, masks=config.masks)
        return simulator_rows(made, config.options)
    except InputError:
        getattr(made, "close", lambda: None)()
        raise


def _require_taker(env: Env, *, is_built_in: bool) -> None:
    if is_built_in or not accepts(env.unwrapped.reset, "options"):
        env.close()
        raise InputError(_NO_OPTIONS)


def _build(
    found: Any, kwargs: dict[str, Any], limit: int | None, render_mode: str | None
) -> tuple[Any, int | None]:
    """Registered or not, new or old: the bare environment, and the time limit that it should get."""
    spec, creator = None, _creator(found)
    if not callable(found):
        spec, limit = found, limit or found.max_episode_steps
        kwargs = {**(getattr(spec, "kwargs", None) or getattr(spec, "_kwargs", {})), **kwargs}
    if "max_episode_steps" not in inspect.signature(creator).parameters:
        kwargs.pop("max_episode_steps", None)
    if render_mode and accepts(creator, "render_mode"):
        kwargs["render_mode"] = render_mode
    kwargs = _as_arguments(creator, kwargs, "env.kwargs")
    if isinstance(spec, gymnasium.envs.registration.EnvSpec):
        spec = replace(spec, kwargs=kwargs, max_episode_steps=limit)
        if spec.additional_wrappers:
            return gymnasium.make(spec, disable_env_checker=True), None
    env = creator(**kwargs)
    if spec:
        getattr(env, "unwrapped", env).spec = spec
    return env, limit


def _creator(found: Any) -> Any:
    """The class or function behind a registry's entry."""
    if callable(creator := found if callable(found) else found.entry_point):
        return creator
    module, _, name = creator.partition(":")
    return attrgetter(name)(import_module(module))


def _is_modern(kind: Any) -> bool:
    return inspect.isclass(kind) and issubclass(kind, gymnasium.Env)


def _wrap(env: Any, kind: Any, wrapper: Wrapper) -> Any:
    return kind(env, **_as_arguments(kind, wrapper.kwargs, f"env.wrappers ({wrapper.name})", env))


def _as_arguments(function: Any, kwargs: Mapping[str, Any], setting: str, *first: Any) -> dict[str, Any]:
    """`kwargs` as `function` means them. Any text would count as true, so a flag's text is read.

    A settings file has no arrays, so a list becomes one where one is declared.
    """
    signature = inspect.signature(function)
    try:
        signature.bind(*first, **kwargs)
    except TypeError as error:
        unknown = [name for name in kwargs if not accepts(function, name)]
        hint = suggestion(unknown[0], [*signature.parameters, "max_episode_steps"]) if unknown else ""
        raise InputError(
            f"{setting}: {getattr(function, '__name__', 'it')} {error}. {hint}".strip()
        ) from None
    return {name: _read(value, function, name, f"{setting}.{name}") for name, value in kwargs.items()}


def _read(value: Any, function: Any, name: str, setting: str) -> Any:
    if type(value) is str:
        return _read_text(value, _declared(function, name) & {"bool", "str"}, setting)
    if isinstance(value, list | tuple) and _wants_an_array(types := _declared(function, name)):
        dtype = next((each for each in ("float32", "float64") if each in types), None)
        try:
            return np.array(value, dtype)
        except (TypeError, ValueError):
            raise InputError(
                f"{setting} = {value!r:.80}: should be an array, with rows of one length."
            ) from None
    return value


def _wants_an_array(types: set[str]) -> bool:
    """One that takes a list too gets the list, which may be one of arrays."""
    lists = {"list", "List", "tuple", "Tuple", "Sequence", "Iterable"}
    return bool(types & {"ndarray", "NDArray", "Array"}) and not types & lists


def _read_text(text: str, types: set[str], setting: str) -> str | bool:
    if types == {"bool"}:
        try:
            return bool(adapter(bool).validate_python(text))
        except ValidationError:
            raise InputError(f"{setting} = {text!r}: should be true or false.") from None
    if not types and text.lower() in ("no", "off", "false"):
        logging.getLogger("purerl").warning(
            f"{setting} = {text!r} is passed as text, which counts as true. For a flag, write false."
        )
    return text


def _declared(function: Any, name: str) -> set[str]:
    """The names of the types that a parameter's annotation and default show. A class may inherit it."""
    takers = [vars(kind)["__init__"] for kind in getattr(function, "__mro__", ()) if "__init__" in vars(kind)]
    for taker in (function, *takers):
        if parameter := inspect.signature(taker).parameters.get(name):
            # An array's own shape is written as a tuple.
            annotation = re.sub(r"ndarray\[tuple", "ndarray[", str(parameter.annotation))
            written = re.findall(r"\w+", annotation.replace("Literal", "str"))
            return {*written, type(parameter.default).__name__, str(getattr(parameter.default, "dtype", ""))}
    return set()
