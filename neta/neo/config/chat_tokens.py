"""The chat services' tokens: their names in the vault and in the environment."""

from neta.neo.config.model import Gateway

VAULT_NAMES = ("telegram", "slack", "slack-app")


def token_variables(gateway: Gateway) -> dict[str, str]:
    """For each token that this config needs, its name in the vault and its variable."""
    telegram, slack = gateway.telegram, gateway.slack
    return ({"telegram": telegram.token_env} if telegram else {}) | (
        {"slack": slack.token_env, "slack-app": slack.app_token_env} if slack else {}
    )
