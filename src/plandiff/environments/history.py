"""Describe where the same code meant something else in an earlier SDK release.

The facts were read from the releases' sources.
"""

from dataclasses import dataclass
from functools import cached_property

from packaging.version import Version

from plandiff.environments.requirements import published_as

# The settings that early releases sent to the model when a prompt did not give them.
IMPLICIT_SETTINGS = {"max_tokens": 256, "temperature": 0.0}

# An Azure service reads its key from this variable, if it is given none.
AZURE_KEY_VARIABLE = "AZURE_OPENAI_API_KEY"

# The positional parameters of a service's constructor, from each release on. None means that they
# are the same as in the modern SDK.
_OPENAI_POSITIONS = {
    "0.3.15": "model_id api_key org_id api_type api_version endpoint log",
    "0.4.0": "model_id api_key org_id log",
    "0.4.1": "ai_model_id api_key org_id default_headers",
    "0.9.0": "ai_model_id api_key org_id service_id default_headers async_client",
    "0.9.9": None,
}
_AZURE_POSITIONS = {
    "0.3.15": "deployment_name endpoint api_key api_version logger ad_auth",
    "0.4.0": "deployment_name endpoint base_url api_version api_key ad_token ad_token_provider",
    "0.9.0": "deployment_name endpoint base_url api_version service_id api_key ad_token",
    "0.9.9": None,
}


@dataclass(frozen=True)
class ReleaseBehavior:
    """A `ReleaseBehavior` answers questions about how one SDK release behaved."""

    release: str

    @cached_property
    def _version_tuple(self) -> tuple[int, ...]:
        """Return the release's numbers, without any suffix such as `b1` or `.dev0`."""
        return Version(published_as(self.release)).release

    def _is_before(self, other: str) -> bool:
        """Check whether this release is earlier than the dotted version `other`."""
        return self._version_tuple < tuple(map(int, other.split(".")))

    def traits(self) -> tuple[object, ...]:
        """Return all that this class says of a release. Releases with equal traits behave alike."""
        answers = [
            getattr(self, name)
            for name, member in vars(type(self)).items()
            if type(member) is property
        ]
        for service in "OpenAIChatCompletion", "AzureChatCompletion":
            answers += [str(self.positional_parameters(service)), self.azure_version(service)]
        return tuple(answers)

    @property
    def has_context(self) -> bool:
        """Check whether functions share a context, where later releases pass arguments."""
        return self._is_before("0.9.0")

    @property
    def has_blocking_calls(self) -> bool:
        """Check whether `function(...)` and `invoke` return the result itself, with no await."""
        return self._is_before("0.5.0")

    @property
    def global_plugin(self) -> str | None:
        """Return the plugin name for functions that were given none, or None from 0.5.0 on."""
        return "_GLOBAL_FUNCTIONS_" if self._is_before("0.5.0") else None

    @property
    def sends_implicit_settings(self) -> bool:
        """Check whether the release sends `IMPLICIT_SETTINGS` unless a prompt sets them."""
        return self._is_before("1.0.1")

    @property
    def prompts_as_system(self) -> bool:
        """Check whether the release sends a plain prompt as a system message."""
        return not self.has_context and self._is_before("0.9.4")

    @property
    def knows_stop_sequences(self) -> bool:
        """Check whether the `stop_sequences` setting has an effect. Later releases drop it."""
        return self._is_before("0.4.4")

    @property
    def config_keys(self) -> tuple[str, str] | None:
        """Return config.json's keys for a prompt's settings and variables, or None if modern."""
        if self._is_before("0.4.4"):
            return "completion", "input"
        if self._is_before("0.4.6"):
            return "completion", "parameters"
        return None

    @property
    def invokes_prompt_by_name(self) -> bool:
        """Check whether the prompt came third among the arguments of `invoke_prompt`."""
        return self._is_before("1.14.0")

    @property
    def finds_azure_credential(self) -> bool:
        """Check whether an Azure service that has no key signs in with `DefaultAzureCredential`."""
        return not self._is_before("1.10.0")

    @property
    def gives_plain_text(self) -> bool:
        """Check whether a service's answers and a stream's pieces are strings, and not contents."""
        return self._is_before("0.5.0")

    @property
    def honors_default_services(self) -> bool:
        """Check whether `default_services` in a prompt's config.json chooses its service."""
        return self.has_context and not self._is_before("0.4.4")

    @property
    def agents_choose_by_service_id(self) -> bool:
        """Check whether an agent's `service_id` chooses its service. Later releases ignore it."""
        return self._is_before("1.20.0")

    @property
    def renders_instructions(self) -> bool:
        """Check whether an agent's instructions are rendered as a template."""
        return not self._is_before("1.21.0")

    @property
    def agents_offer_tools(self) -> bool:
        """Check whether an agent offers the model its kernel's functions without being told to."""
        return not self._is_before("1.22.0")

    @property
    def agents_take_history(self) -> bool:
        """Check whether an agent is invoked with a ChatHistory, where later ones take a thread."""
        return self._is_before("1.26.0")

    def positional_parameters(self, service: str) -> list[str] | None:
        """Return a service class's positional parameters, or None if they are the modern ones."""
        table = _AZURE_POSITIONS if service.startswith("Azure") else _OPENAI_POSITIONS
        names = [names for since, names in table.items() if not self._is_before(since)][-1]
        if names and service == "AzureTextEmbedding":
            names = names.replace(" base_url", "")
        return names.split() if names else None

    def azure_version(self, service: str) -> str | None:
        """Return an Azure service's default `api_version`.

        Return None for the later releases, which read the environment first.
        """
        if self._is_before("0.4.0"):
            return "2023-03-15-preview" if service == "AzureChatCompletion" else "2022-12-01"
        return "2023-05-15" if self._is_before("0.9.9") else None
