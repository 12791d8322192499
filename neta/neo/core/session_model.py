"""A resumed session keeps its model."""

from hashlib import sha256

from msgspec.structs import replace

from neta.base.text import one_line
from neta.neo.config.load import PROVIDER_BOUND
from neta.neo.config.model import Config
from neta.neo.core.state import ConversationState
from neta.neo.history.sessions import ModelChoice
from neta.neo.providers.catalog import PROVIDERS, address_of
from neta.neo.providers.keys import what_is_missing


def choice_of(config: Config) -> ModelChoice | None:
    """The address is only ever compared, and may hold a login, so a digest of it is enough."""
    provider = PROVIDERS.get(config.provider or "")
    model = config.model or (provider and provider.default_model)
    if not (provider and model):
        return None
    return ModelChoice(provider.name, model, sha256((address_of(config) or "").encode()).hexdigest()[:16])


def return_to_model(state: ConversationState) -> str:
    """Returns a warning if that cannot be done. A session never goes to an address that it was not at before."""
    config, saved = state.config, state.session.model
    if saved is None:
        return ""
    if saved.provider == config.provider:
        config.model = saved.model
        return ""
    configured = state.setup.load().config
    wanted = configured if configured.provider == saved.provider else Config(provider=saved.provider)
    wanted = replace(wanted, model=saved.model)
    if choice_of(wanted) != saved or (what_is_missing(wanted, state.client.keys) and not _can_unlock(state, wanted)):
        was = one_line(f"{saved.model} at {saved.provider}")
        return f"This session used {was}, which is not set up now, so it goes on with {config.provider}."
    for key in ("provider", *PROVIDER_BOUND):
        setattr(config, key, getattr(wanted, key))
    return ""


def _can_unlock(state: ConversationState, config: Config) -> bool:
    from neta.neo.config.vault import Vault

    return state.setup.surface == "chat" and Vault().holds(config.provider or "")
