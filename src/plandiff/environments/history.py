"""Where the same code meant something else in an earlier release, as read from their sources."""

from dataclasses import dataclass
from functools import cached_property

from packaging.version import Version

from plandiff.environments.requirements import published_as

# What was sent for a prompt that did not say.
UNASKED_SETTINGS = {"max_tokens": 256, "temperature": 0.0}

# Each parameter of a service that could be given by position, from a release on.
_OPENAI = {
    "0.3.15": "model_id api_key org_id api_type api_version endpoint log",
    "0.4.0": "model_id api_key org_id log",
    "0.4.1": "ai_model_id api_key org_id default_headers",
    "0.9.0": "ai_model_id api_key org_id service_id default_headers async_client",
    "0.9.9": None,
}
_AZURE = {
    "0.3.15": "deployment_name endpoint api_key api_version logger ad_auth",
    "0.4.0": "deployment_name endpoint base_url api_version api_key ad_token ad_token_provider",
    "0.9.0": "deployment_name endpoint base_url api_version service_id api_key ad_token",
    "0.9.9": None,
}
# Where the pins do not tell: a module that only some releases have, and a usual one of those.
_TELLTALES = {
    "skill_definition": "0.4.3",
    "core_skills": "0.4.3",
    "plugin_definition": "0.5.1",
    "planning": "0.5.1",
    "planners": "0.9.6b1",
}


def guess(modules: set[str]) -> str | None:
    """From the SDK's own modules that an app imports."""
    return next((release for module, release in _TELLTALES.items() if module in modules), None)


@dataclass(frozen=True)
class Api:
    release: str

    @cached_property
    def _number(self) -> tuple[int, ...]:
        return Version(published_as(self.release)).release

    def _is_before(self, other: str) -> bool:
        return self._number < tuple(map(int, other.split(".")))

    @property
    def has_context(self) -> bool:
        return self._is_before("0.9.0")

    @property
    def calls_block(self) -> bool:
        """Whether `function(...)` and `invoke` give the result itself, with no await."""
        return self._is_before("0.5.0")

    @property
    def global_plugin(self) -> str | None:
        """That of the functions which were given none."""
        return "_GLOBAL_FUNCTIONS_" if self._is_before("0.5.0") else None

    @property
    def sends_unasked(self) -> bool:
        return self._is_before("1.0.1")

    @property
    def prompts_as_system(self) -> bool:
        return not self.has_context and self._is_before("0.9.4")

    @property
    def knows_stop_sequences(self) -> bool:
        """In later releases, as now, a setting of that name is dropped."""
        return self._is_before("0.4.4")

    @property
    def config_keys(self) -> tuple[str, str] | None:
        """Those of its settings and its variables in config.json, unless they are today's."""
        if self._is_before("0.4.6"):
            return "completion", "input" if self._is_before("0.4.4") else "parameters"
        return None

    @property
    def invokes_prompt_by_name(self) -> bool:
        """Whether the prompt came third among the arguments of `invoke_prompt`."""
        return self._is_before("1.14.0")

    def positions(self, service: str) -> list[str] | None:
        """None if they are today's."""
        table = _AZURE if service.startswith("Azure") else _OPENAI
        names = [names for since, names in table.items() if not self._is_before(since)][-1]
        if names and service == "AzureTextEmbedding":
            names = names.replace(" base_url", "")
        return names.split() if names else None

    def azure_version(self, service: str) -> str | None:
        """The `api_version` that it asked for by default. Later ones read the environment first."""
        if self._is_before("0.4.0"):
            return "2023-03-15-preview" if service == "AzureChatCompletion" else "2022-12-01"
        return "2023-05-15" if self._is_before("0.9.9") else None
