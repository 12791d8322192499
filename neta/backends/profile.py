"""What is known of an agent without running it. `backends.NAME.profile` in the settings overrides parts of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class BackendProfile:
    title: str = ""
    program: str = ""  # the CLI that a person runs; a backend that has one can lead
    bridge: str = ""  # the npm package, with its version, through which that CLI speaks ACP
    bridge_program: str = ""  # what that package installs
    install: str = ""  # the command that installs it
    login: str = ""  # the command that logs in
    tier_models: Mapping[str, str] = field(default_factory=dict)
    # Set for a vendor's children. neta may be one, and must not pass them on as if its workers were.
    session_variables: tuple[str, ...] = ()
    helper_programs: tuple[str, ...] = ()  # its own, which start with its first command and write nothing themselves
    # Paths are as `Home.located` takes them.
    state: tuple[str, ...] = ()  # what it must write where all of it is within a writer's bounds
    settings_files: tuple[str, ...] = ()  # which no writer may change, since they start programs
    bounded_whole: bool = False  # as a writer; otherwise its backend confines its shell and checks its file tools
    memory_mb: int = 50  # of one worker, to tell how many fit
    grace: float = 1  # seconds to leave by itself once stdin has closed
    fetches_notices: bool = False  # with `neta hook notices`, after each tool call; else they come by steering
    cancel_stops_commands: bool = True  # if not, steering ends the process and resumes in a new one
    shell_reaches_hub: bool = True
    cost_only_between_turns: bool = False
    unpriced_costs_zero: bool = False  # so a cost of 0 is no figure
    remarks_apart: bool = False  # unless asked to send them apart, it puts its own warnings in the report
    start_clash: str = ""  # what it dies saying when two start at once; such a backend starts one at a time
    asks_without_tools: bool = False  # in a terminal, it sends a prompt whether or not our tools have come
    needs_set_up: bool = False  # it comes with neta, and `set_up` is all that it can lack
    longest_call: float = math.inf  # seconds, after which it gives up on a tool of ours, however alive that is

    # For a `DescribedBackend`, which is these facts and little else.
    # In `arguments` and `variables`, {servers} stands for a file with our MCP server, which then is not sent over ACP.
    arguments: tuple[str, ...] = ()  # make the program speak ACP, and ask before it acts
    variables: Mapping[str, str] = field(default_factory=dict)
    sandbox_variable: str = ""  # false turns off a sandbox of its own, whose container would be outside ours
    server_options: Mapping[str, object] = field(default_factory=dict)  # for our entry in that file
    mode: str = ""  # the ACP mode in which it asks, where no argument selects one
    asks_before_edits: bool = True
    resume: tuple[str, ...] = ()  # arguments that open {session} for a person
    project_files: tuple[str, ...] = ()  # the files and folders that it obeys with no approval of its own
    counts_tokens: Literal["turn", "process", "wrongly"] = "turn"  # what the usage in a prompt's reply covers
    # These are regular expressions.
    kinds: Mapping[str, str] = field(default_factory=dict)  # a call's kind: the start of its title, if it gives no kind
    remark: str = ""  # the start of a message that is its own, and not the model's
    error: str = ""  # the start of a last message that stands for a failed turn
    logged_out: str = ""  # what it says then, if those are unusual words
