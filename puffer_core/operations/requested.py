"""What withdraw, reorder, exclude and lift share: a user asks for each, with a reason and a run id."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec.structs import replace

from puffer_core.catalog.manifest import Manifest
from puffer_core.execution.budget import Budget
from puffer_core.execution.session import Session
from puffer_core.operations.reconcile import Change
from puffer_core.options import ExcludeOptions, LiftOptions, ReorderOptions, WithdrawOptions
from puffer_core.results import ExcludeReport, LiftReport, ReorderReport, Restoration, WithdrawReport

if TYPE_CHECKING:
    from puffer_core.stages.change import ChangeJob

Options = TypeVar("Options", bound=WithdrawOptions | ReorderOptions | ExcludeOptions | LiftOptions)
Report = TypeVar("Report", bound=WithdrawReport | ReorderReport | ExcludeReport | LiftReport)


class RequestedChange(Change[Report], Generic[Options, Report]):
    """A change that is recorded with its reason and run, and that never undoes what came after that run."""

    done: str  # the `outcome` of its report, once it has committed

    def __init__(self, session: Session, options: Options) -> None:
        super().__init__(session, Budget.of(options))
        self.options = options
        self.take(options)
        self.origin: dict[str, Any] = {"run_id": options.run_id, "reason": options.reason}
        # A dry run starts its run too, so that an approval holds only for the corpus that was previewed.
        self.started = session.run_start(options.run_id)

    @abstractmethod
    def report(self, head: Manifest, result: Manifest, effect: Restoration, **ending: Any) -> Report:
        """Of the change from `head` to `result`. `ending` holds `outcome` and `manifest_version`."""

    def outcome(self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]") -> Report:
        outcome, version = ("dry_run", head.version) if self.dry_run else (self.done, result.version)
        report = self.report(head, result, effect, outcome=outcome, manifest_version=version)
        return replace(report, seconds=job.seconds)

    def unchanged(self, head: Manifest) -> Report:
        return self.report(head, head, Restoration(), outcome="unchanged", manifest_version=head.version)
