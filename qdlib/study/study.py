"""The paper's study as a plan of tasks, which the command line and the notebooks share."""

import itertools
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..data import fmo
from ..data.datasets import ALL_CASES
from ..data.paper import CASES
from ..models.catalogue import EXTRA_MODEL_NAMES, NETWORK_NAMES, PAPER_MODEL_NAMES, build_model
from ..models.networks.architectures import FAMILIES
from ..models.networks.recipes import ABLATION_STEPS
from ..search.grid import Candidate, Sizes, grid_search
from ..search.space import Space, SwarmSearch, run_settings_swarm
from ..search.swarm import Range
from .paper import choose_problems
from .problem import Problem
from .results import Result
from .runner import DEFAULT_RESULTS_DIRECTORY, Runner
from .tasks import Task, get_default_settings


class Profile(NamedTuple):
    """The size of a study. The fields are defaults for arguments of `Study` and `choose_problems`."""

    n_train: int
    epochs: int
    search_fraction: float
    case: str
    seeds: tuple[int, ...]
    repeat_count: int  # the number of seeds in the part `repeats`


PROFILES = {
    "quick": Profile(n_train=50, epochs=3, search_fraction=0.2, case="symmetric", seeds=(0,), repeat_count=1),
    "paper": Profile(n_train=450, epochs=30, search_fraction=1.0, case="both", seeds=(0, 1, 2), repeat_count=10),
}
CASE_SELECTIONS: dict[str, Sequence[str]] = {case: [case] for case in ALL_CASES} | {"both": CASES, "all": ALL_CASES}
ALL_MODELS = PAPER_MODEL_NAMES + EXTRA_MODEL_NAMES
# Each part is a method of Study.
PARTS = (
    *("comparison", "histories", "rates", "repeats", "tuned", "transformer", "ingredients", "amounts"),
    *("swarm", "grid", "timing"),
)
FULL_SEARCH_SETTINGS = {"epochs": PROFILES["paper"].epochs, "window_fraction": PROFILES["paper"].search_fraction}
TIMED_EPOCHS = 3
TIMED_TRAJECTORY_COUNT = 90  # a timed network trains on as many windows as these trajectories have
RATE_MODELS = ("ffnn", "cgru", "brnn")
LEARNING_RATES = (1e-5, 1e-4, 1e-3)
HISTORY_FRACTIONS = (0.25, 0.5, 0.75, 1.0)
PARAMETER_BUDGET = build_model("cnn").n_parameters
GRID_FAMILIES = tuple(name for name in NETWORK_NAMES if name != "cnn")
FFNN_UNIT_FACTOR = 10  # FFNN's layers on the grid are this many times as wide as a recurrent layer
CNN_SPACE = {"sizes": (Range(16, 256, integer=True),) * 2, "kernel_sizes": (Range(2, 24, integer=True),) * 2}


def is_network(model: str) -> bool:
    """Whether the built-in `model` is trained by epochs, so that its error varies with the seed."""
    return "epochs" in get_default_settings(model)


class Study(Runner):
    """A Runner whose methods run the parts of the paper's study. Use it in a ``with`` block.

    Parameters
    ----------
    profile : {"paper", "quick"}, default "paper"
        The size of the study. It gives the defaults of the next four parameters, and the amount of training data.
    case : {"symmetric", "asymmetric", "fmo", "both", "all"}, optional
        The shipped data sets to study. "both" is the paper's two, and "all" adds "fmo" to them.
    epochs : int, optional
        The number of epochs of each network.
    seeds : sequence of int, optional
        The random seeds at which each network is trained.
    search_fraction : float, optional
        The fraction of the windows on which the candidates of a search train.
    all_seeds : bool, default True
        If False, only the first seed is computed, and the others count where they are stored.
    compute : bool, default True
        If False, no model is scored, and only stored scores count.
    data : dict, optional
        Arguments of ``choose_problems``, to study other data than the paper's.
    folder, recompute, stored, workers, scheduler, progress
        As for Runner.

    Attributes
    ----------
    problems : list of Problem
        One for each case.

    Raises
    ------
    ValueError
        If `profile` or `case` is unknown, or `epochs`, `seeds` or `search_fraction` is out of range.
    """

    def __init__(
        self,
        profile: str = "paper",
        *,
        case: str | None = None,
        epochs: int | None = None,
        seeds: Sequence[int] | None = None,
        search_fraction: float | None = None,
        all_seeds: bool = True,
        compute: bool = True,
        data: Mapping[str, Any] | None = None,
        folder: str | os.PathLike | None = DEFAULT_RESULTS_DIRECTORY,
        recompute: bool = False,
        stored: bool = True,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool = True,
    ) -> None:
        if profile not in PROFILES:
            raise ValueError(f"profile must be one of {', '.join(PROFILES)}, got {profile!r}")
        defaults = PROFILES[profile]
        case = case or defaults.case
        if case not in CASE_SELECTIONS:
            raise ValueError(f"case must be one of {', '.join(CASE_SELECTIONS)}; got {case!r}")
        self.profile = profile
        self.epochs = defaults.epochs if epochs is None else epochs
        self.seeds = tuple(seeds or defaults.seeds)
        self.search_fraction = defaults.search_fraction if search_fraction is None else search_fraction
        # Building a network validates these three values.
        build_model("ffnn", epochs=self.epochs, seed=min(self.seeds), window_fraction=self.search_fraction)

        requested_seeds = self.seeds if all_seeds else self.seeds[:1]
        self._seeds_to_compute = requested_seeds if compute else ()
        self._repeat_seeds = tuple(seeds or range(defaults.repeat_count))
        self._repeat_seeds_to_compute = self._repeat_seeds if compute and all_seeds else ()
        self._timed_case = fmo.CASE if case == fmo.CASE else CASES[0]
        self._problem_options: dict[str, Any] = {"cases": CASE_SELECTIONS[case], "n_train": defaults.n_train}
        self._problem_options |= {name: value for name, value in (data or {}).items() if value is not None}
        self.problems = self._choose_problems()
        super().__init__(
            folder, recompute=recompute, stored=stored, workers=workers, scheduler=scheduler, progress=progress
        )

    def _choose_problems(self, **overrides: Any) -> list[Problem]:
        return choose_problems(**self._problem_options | overrides)

    def _make_task(
        self, model: str, problem: Problem, seed: int, settings: Mapping[str, Any], timed: bool = False
    ) -> Task:
        """Return a task with the study's epochs and `seed` where `model` takes them, unless `settings` has others."""
        shared = {"epochs": self.epochs, "seed": seed}
        applicable = {name: value for name, value in shared.items() if name in get_default_settings(model)}
        return Task(model, problem, {**applicable, **settings}, timed=timed, calibrate=False)

    @property
    def search_share(self) -> float:
        """The training of a search's candidate, as a fraction of the paper's on the same trajectories."""
        return self.epochs * self.search_fraction / PROFILES["paper"].epochs

    def runs(self, models: Sequence[str], problems: Sequence[Problem], label: str, **settings: Any) -> list[Result]:
        """Train and score each model on each problem. Only the networks are repeated for each seed.

        Parameters
        ----------
        models : sequence of str
            Model names.
        problems : sequence of Problem
            The data.
        label : str
            The title of the progress bar.
        **settings
            Changes to every model's settings.

        Returns
        -------
        list of Result
            Ordered by seed, then problem, then model.
        """
        return self._run_seeds(models, problems, label, settings, self.seeds, self._seeds_to_compute)

    def _run_seeds(
        self,
        models: Sequence[str],
        problems: Sequence[Problem],
        label: str,
        settings: Mapping[str, Any],
        seeds: Sequence[int],
        seeds_to_compute: Sequence[int],
    ) -> list[Result]:
        """Return the results at `seeds_to_compute`, and at the other `seeds` where they are stored."""
        tasks = []
        for seed, problem, model in itertools.product(seeds, problems, models):
            if not is_network(model) and seed != seeds[0]:
                continue
            task = self._make_task(model, problem, seed, settings)
            if seed in seeds_to_compute or self.find_result(task):
                tasks.append(task)
        return self.run(tasks, label)

    def comparison(self, models: Sequence[str] = ALL_MODELS) -> list[Result]:
        """Train and score models on each case.

        Parameters
        ----------
        models : sequence of str, default all
            Model names.

        Returns
        -------
        list of Result
        """
        return self.runs(models, self.problems, "Models")

    def histories(self, histories: Sequence[float] | None = None) -> list[Result]:
        """Score the forecasters beyond the paper on histories of several lengths.

        Parameters
        ----------
        histories : sequence of float, optional
            The times at which the histories end; by default each quarter of the case's history, such as 1, 2, 3 and 4.

        Returns
        -------
        list of Result
        """
        if histories is None:
            problems = [
                Problem(base.train, base.conditions, fraction * base.history, noise=base.noise, name=base.name)
                for fraction, base in itertools.product(HISTORY_FRACTIONS, self.problems)
            ]
        else:
            problems = [problem for history in histories for problem in self._choose_problems(history=history)]
        return self.runs(EXTRA_MODEL_NAMES, problems, "Short histories")

    def rates(self, models: Sequence[str] = RATE_MODELS, rates: Sequence[float] = LEARNING_RATES) -> list[Result]:
        """Train and score networks at several learning rates, on the first case.

        Parameters
        ----------
        models : sequence of str, default ("ffnn", "cgru", "brnn")
            Network names.
        rates : sequence of float, default (1e-5, 1e-4, 1e-3)
            Learning rates.

        Returns
        -------
        list of Result
        """
        results = []
        for rate in rates:
            results += self.runs(models, self.problems[:1], "Rates", learning_rate=rate)
        return results

    def repeats(self, models: Sequence[str] = RATE_MODELS) -> list[Result]:
        """Train the networks that the paper's claims name at more seeds, at three learning rates and on every case.

        The profile "paper" has ten seeds, unless the study was given `seeds`. If `all_seeds` is False, nothing is
        computed, and only the stored runs count.

        Parameters
        ----------
        models : sequence of str, default ("ffnn", "cgru", "brnn")
            Network names.

        Returns
        -------
        list of Result
        """
        results = []
        seeds = self._repeat_seeds, self._repeat_seeds_to_compute
        for rate in LEARNING_RATES:
            results += self._run_seeds(models, self.problems, "Repeats", {"learning_rate": rate}, *seeds)
        return results

    def tuned(self, models: Sequence[str] = NETWORK_NAMES) -> list[Result]:
        """Train and score networks under the tuned recipe.

        Parameters
        ----------
        models : sequence of str, default all networks
            Model names, of which only the networks run.

        Returns
        -------
        list of Result
        """
        networks = [name for name in models if is_network(name)]
        return self.runs(networks, self.problems, "Tuned", recipe="tuned")

    def transformer(self) -> list[Result]:
        """Train and score the authors' later transformer, at the first seed only, since a run takes hours.

        Returns
        -------
        list of Result
        """
        return self._run_seeds(
            ["transformer"], self.problems, "Transformer", {}, self.seeds, self._seeds_to_compute[:1]
        )

    def ingredients(self, model: str = "ffnn") -> list[list[Result]]:
        """Run an ablation study that adds the ingredients of the tuned recipe to the paper's, one at a time.

        Parameters
        ----------
        model : str, default "ffnn"
            A network's name.

        Returns
        -------
        list of list of Result
            The results at each step, from the paper's recipe to the tuned one.
        """
        steps: list[dict[str, Any]] = [{}]
        for added_settings in ABLATION_STEPS.values():
            steps.append(steps[-1] | added_settings)
        steps[-1] = {"recipe": "tuned"}  # the same training, under the key that `tuned` stores it with
        return [self.runs([model], self.problems, "Ingredients", **settings) for settings in steps]

    def amounts(self, sizes: Sequence[int] = (10, 30, 100, 450)) -> list[Result]:
        """Train and score one model of each kind on training sets of several sizes.

        Parameters
        ----------
        sizes : sequence of int, default (10, 30, 100, 450)
            Numbers of training trajectories.

        Returns
        -------
        list of Result
            Of "krr-g", "direct", and "ffnn" under both recipes; and of "prony", which needs no training.
        """
        problems = [problem for size in sizes for problem in self._choose_problems(n_train=size)]
        results = self.runs(["krr-g", "ffnn", "direct"], problems, "Amounts")
        results += self.comparison(["prony"])
        return results + self.runs(["ffnn"], problems, "Amounts", recipe="tuned")

    def trials(self, model: str, tries: Sequence[dict], label: str | None = None, **training: Any) -> list[Result]:
        """Train a network on the first case at several settings, without the test data.

        Parameters
        ----------
        model : str
            A network's name.
        tries : sequence of dict
            The settings of each trial.
        label : str, optional
            The title of the progress bar; by default there is none.
        **training
            Settings that all trials share.

        Returns
        -------
        list of Result
            One for each entry of `tries`.
        """
        problem = self.problems[0].without_test_data()
        shared = {"window_fraction": self.search_fraction} | training
        tasks = [self._make_task(model, problem, self.seeds[0], shared | settings) for settings in tries]
        return self.run(tasks, label)

    def candidates(self, model: str, tries: Sequence[dict], label: str | None = None, **training: Any) -> list[float]:
        """Run ``trials``, whose parameters these are, and return each one's fitness.

        Returns
        -------
        list of float
            The validation MSE after the last epoch, or infinity for a trial that did not succeed.
        """
        return [result.fitness for result in self.trials(model, tries, label, **training)]

    def swarm(self, particles: int = 3, steps: int = 50, space: Space = CNN_SPACE, **training: Any) -> SwarmSearch:
        """Choose the CNN's filter counts and kernel sizes by particle swarm optimisation.

        Parameters
        ----------
        particles : int, default 3
            The size of the swarm.
        steps : int, default 50
            The number of steps.
        space : dict, default 16 to 256 filters and kernel sizes from 2 to 24
            The settings to search, as for ``qd.tune``.
        **training
            Settings that all candidates share.

        Returns
        -------
        SwarmSearch
            The swarm's path, and its best ``settings``.
        """
        evaluate = partial(self.candidates, "cnn", **training)
        return run_settings_swarm(space, evaluate, self.progress, particles=particles, steps=steps, seed=self.seeds[0])

    def rematch(self, swarm: SwarmSearch, repeats: int = 3, **training: Any) -> dict[int, tuple[float, float]]:
        """Train the swarm's best CNN and the paper's at the search's seed and at further seeds.

        Parameters
        ----------
        swarm : SwarmSearch
            The outcome of ``swarm``.
        repeats : int, default 3
            The number of further seeds.
        **training
            Settings that both networks share.

        Returns
        -------
        dict of int to (float, float)
            For each seed, the fitness of the swarm's network and of the paper's.
        """
        seeds = range(self.seeds[0], self.seeds[0] + repeats + 1)
        paper_settings: dict[str, Any] = {}  # the paper's sizes are the defaults
        tries = [settings | {"seed": seed} for seed in seeds for settings in (swarm.settings, paper_settings)]
        fitness = self.candidates("cnn", tries, "Rematch", **training)
        return {seed: (fitness[2 * index], fitness[2 * index + 1]) for index, seed in enumerate(seeds)}

    def grid(
        self,
        families: Sequence[str] = GRID_FAMILIES,
        budget: int = PARAMETER_BUDGET,
        tolerance: float = 0.05,
        units: Sequence[int] = range(5, 101, 5),
        **training: Any,
    ) -> dict[str, list[Candidate]]:
        """Run the parameter-matched grid search over the sizes of each network's first two layers.

        Parameters
        ----------
        families : sequence of str, default every network but the CNN
            Network names.
        budget : int, default 530258
            The number of parameters to match; by default the CNN's.
        tolerance : float, default 0.05
            The maximum relative deviation from `budget`.
        units : sequence of int, default 5 to 100 in steps of 5
            The sizes of a recurrent layer. FFNN's are ten times these.
        **training
            Settings that all candidates share.

        Returns
        -------
        dict of str to list of Candidate
            The candidates of each family, closest to the budget first.

        Raises
        ------
        ValueError
            If the search does not cover one of `families`.
        """
        if unknown := set(families) - set(GRID_FAMILIES):
            raise ValueError(f"the grid search covers {', '.join(GRID_FAMILIES)}; got {', '.join(sorted(unknown))}")

        window = self.problems[0].window

        def search_family(name: str) -> list[Candidate]:
            def count_parameters(sizes: Sizes) -> int:
                return build_model(name, sizes=sizes, window=window).n_parameters

            def evaluate_sizes(shortlist: list[Sizes]) -> list[float]:
                return self.candidates(name, [{"sizes": sizes} for sizes in shortlist], name, **training)

            second_sizes = [FFNN_UNIT_FACTOR * count for count in units] if name == "ffnn" else units
            is_convolutional = bool(FAMILIES[name].kernel_sizes)
            first_sizes = FAMILIES["cnn"].sizes[:1] if is_convolutional else second_sizes
            size_pairs = itertools.product(first_sizes, second_sizes)
            return grid_search(evaluate_sizes, size_pairs, count_parameters, budget, tolerance)

        return {name: search_family(name) for name in families}

    def timing(self, models: Sequence[str] = ALL_MODELS, published: bool = False) -> list[Result]:
        """Time the training and the forecasts of models on this machine, one after another.

        Parameters
        ----------
        models : sequence of str, default all
            Model names. A network is trained for three short epochs.
        published : bool, default False
            If True, run nothing, and return the book's timings of those models that have any.

        Returns
        -------
        list of Result
        """
        problem = self._choose_problems(cases=[self._timed_case])[0].without_test_data()
        window_fraction = min(1, TIMED_TRAJECTORY_COUNT / len(problem.train))
        short_training = {"epochs": TIMED_EPOCHS, "window_fraction": window_fraction}
        tasks = []
        for model in models:
            settings = short_training if is_network(model) else {}
            tasks.append(self._make_task(model, problem, 0, settings, timed=True))
        if not published:
            return self.run(tasks, "Timing", alone=True)
        results = [self.published.get(task) for task in tasks] if self.published else []
        return [result for result in results if result is not None]

    def run_parts(self, parts: Sequence[str], models: Sequence[str] = ALL_MODELS, full_search: bool = False) -> None:
        """Compute the missing results of some parts of the study.

        Parameters
        ----------
        parts : sequence of str
            Among "comparison", "histories", "rates", "repeats", "tuned", "transformer", "ingredients", "amounts",
            "swarm", "grid" and "timing".
        models : sequence of str, default all
            The models of "comparison", "tuned" and "timing".
        full_search : bool, default False
            Whether the candidates of the searches train as long as in the paper, whatever the profile.

        Raises
        ------
        ValueError
            If a part is unknown.
        """
        if unknown := set(parts) - set(PARTS):
            raise ValueError(f"the parts are {', '.join(PARTS)}; got {', '.join(sorted(unknown))}")
        training: dict[str, Any] = FULL_SEARCH_SETTINGS if full_search else {}
        for part in parts:
            if part == "swarm":
                self.rematch(self.swarm(**training), **training)
            elif part == "grid":
                self.grid(**training)
            elif part in ("comparison", "tuned", "timing"):
                getattr(self, part)(models)
            else:
                getattr(self, part)()
