"""What well-known calls do. It only makes edges evident early: checkpoints see the rest."""

import ast
import re
from collections.abc import Iterable

# State of the process, treated like a variable. No variable can have these names.
PYTHON_RANDOM, NUMPY_RANDOM = "random numbers", "NumPy's random numbers"
TORCH_RANDOM, FAKER_RANDOM = "PyTorch's random numbers", "Faker's random values"
TENSORFLOW_RANDOM = "TensorFlow's random numbers"
GENERATORS = frozenset({PYTHON_RANDOM, NUMPY_RANDOM, TORCH_RANDOM, FAKER_RANDOM, TENSORFLOW_RANDOM})
# Unlike those, the state of these can't be read, nor can that of a library that isn't known here.
POLARS_RANDOM = "polars' random numbers"
TENSORFLOW_COUNTED = "TensorFlow's random numbers for a `seed=` or a `tf.function`"
SETTINGS = "process settings"
FIGURES = "open figures of pyplot"
DUCKDB = "DuckDB's default connection"
RESULTS = {"_": "the last result", "__": "the second last result", "___": "the third last result"}
SQL_OVER_VARIABLES = frozenset({"duckdb", "polars", "pandasql"})


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MUTATING_METHODS = _words(
    "append appendleft extend extendleft insert remove pop popleft popitem clear sort reverse "
    "update setdefault discard rotate fill resize put fit fit_transform fit_predict partial_fit "
    "set_params send read readline readlines write seek"
)
MUTATING_FUNCTIONS = _words(
    "next setattr delattr shuffle heappush heappop heapify insort copyto fill_diagonal"
)
_READING_METHODS = _words(
    "head tail info describe plot hist boxplot show savefig sum mean min max std median count "
    "copy get keys values items groupby dropna fillna assign merge join query drop rename astype "
    "sort_values reset_index set_index value_counts unique nunique predict score transform format"
)
READING_FUNCTIONS = _words("print display len repr str sum min max isinstance type int float bool")
CONFIGURING_MAGICS = _words(
    "load_ext reload_ext matplotlib config autoreload aimport precision xmode alias alias_magic"
)

_SETS_PROCESS = re.compile(
    r"os\.(chdir|putenv|unsetenv|environ)|sys\.path|.*load_dotenv|locale\.setlocale|"
    r"pandas\.(options|(re)?set_option)|numpy\.(seterr|set_printoptions)|decimal\.[gs]etcontext|"
    r"matplotlib.*\.(rcParams|rc|use)\b|sklearn\.set_config|polars\.Config\.set"
)
# Calls that only set a library up, so that a new kernel can simply make them again.
_CONFIGURES = re.compile(
    r"tqdm.*\.pandas|\w.*\.register_\w+_(accessor|namespace)|seaborn\.set(_\w+)?|"
    r"matplotlib.*\.(colormaps\.register|addfont)|pandas\.plotting\.register_\w+|"
    r"altair\..*(enable|disable_max_rows|register)|bokeh\..*output_notebook|holoviews\.extension|"
    r"(itables|plotly).*\.init_notebook_mode|(xarray|pyarrow|torch|sys)\.set_(?!rng)\w+|"
    r"torch\.use_deterministic_algorithms|(dask|jax)\.config\.(set|update)|nest_asyncio\.apply|"
    r"csv\.(register_dialect|field_size_limit)|socket\.setdefaulttimeout|time\.tzset|os\.umask|"
    r"(sqlite3|psycopg2\.\w+)\.register_\w+|loguru\.logger\.(add|remove|configure)|"
    r"logging\.(captureWarnings|addLevelName)|multiprocessing\.set_start_method|"
    r"matplotlib_inline\..*set_matplotlib_formats|calendar\.setfirstweekday"
)
_TORCH_DRAWS = re.compile(r"torch\.(manual_seed|rand\w*|normal|bernoulli|multinomial|nn\.[A-Z]\w*)")
_MAKES_HANDLE = _words(
    "open connect cursor subplots figure Lock RLock Semaphore Event Queue socket Pool Thread Popen "
    "ThreadPoolExecutor ProcessPoolExecutor getOrCreate TemporaryDirectory NamedTemporaryFile"
)
_STARTS_FIGURE = _words("figure subplots subplot_mosaic close clf")
_SHARED_GENERATORS = {
    "random": PYTHON_RANDOM,
    "numpy.random": NUMPY_RANDOM,
    "tensorflow.random": TENSORFLOW_RANDOM,
}
_UNREADABLE_SEEDS = {
    "polars.set_random_seed": POLARS_RANDOM,
    "tensorflow.random.set_seed": TENSORFLOW_COUNTED,
    "tensorflow.keras.utils.set_random_seed": TENSORFLOW_COUNTED,
    "keras.utils.set_random_seed": TENSORFLOW_COUNTED,
}
_OWN_GENERATORS = _words("Random SystemRandom default_rng RandomState Generator SeedSequence PCG64")


def generator_used_by(call: str) -> str | None:
    module, _, function = call.rpartition(".")
    if _TORCH_DRAWS.fullmatch(call):
        return TORCH_RANDOM
    if module.startswith("faker") and function == "seed":
        return FAKER_RANDOM
    return None if function in _OWN_GENERATORS else _SHARED_GENERATORS.get(module)


def unreadable_seeded_by(call: str) -> str | None:
    is_seed = call.endswith((".random.seed", ".random.set_seed"))
    return _UNREADABLE_SEEDS.get(call) or (_unknown_generator(call) if is_seed else None)


def unreadable_drawn_by(code: str, calls: Iterable[str]) -> set[str]:
    """The generators that the code draws from, if they have a seed."""
    draws = [call for call in calls if "seed" not in call and "stateless" not in call]
    found = set(filter(None, map(_unknown_generator, draws)))
    has_own_seed = re.search(r"\b(seed|random_state)=", code)
    if re.search(r"(?<!random)(?<!rng)\.(sample|shuffle)\(", code) and not has_own_seed:
        found.add(POLARS_RANDOM)
    if TENSORFLOW_RANDOM in map(generator_used_by, draws):
        found |= {TENSORFLOW_COUNTED} if has_own_seed or ".function" in code else set()
    return found


def _unknown_generator(call: str) -> str | None:
    """As in `cupy.random.rand`."""
    module, _, function = call.rpartition(".")
    is_shared = module.endswith(".random") and function not in _OWN_GENERATORS
    is_unknown = module not in _SHARED_GENERATORS and not call.startswith((".", "torch."))
    return f"the numbers of {module}" if is_shared and is_unknown else None


def sets_process(path: str, is_call: bool) -> bool:
    """Whether calling or assigning to `path` changes the settings of the whole process."""
    if is_call and path.startswith(("os.environ", "sys.path", "decimal.getcontext")):
        return path.rpartition(".")[2] in MUTATING_METHODS
    return bool(_SETS_PROCESS.match(path)) or (is_call and configures(path))


def configures(call: str) -> bool:
    return bool(_CONFIGURES.fullmatch(call))


def uses_default_duckdb(call: str) -> bool:
    return call.startswith("duckdb.") and not call.startswith("duckdb.connect")


def continues_figure(calls: Iterable[str]) -> bool | None:
    """Whether they use pyplot's current figure and start none. None if they don't call pyplot."""
    parts = (call.rpartition(".") for call in calls)
    used = {function for module, _, function in parts if module == "matplotlib.pyplot"}
    return used.isdisjoint(_STARTS_FIGURE) if used else None


def only_reads(method: str) -> bool:
    return method in _READING_METHODS or method.startswith(("to_", "write_"))


def opens_for_writing(function: str, node: ast.Call) -> bool:
    if function.endswith(("Writer", "TemporaryFile")):
        return True
    if not function.endswith(("open", "File", "Store")):
        return False
    given = [*node.args[:2], *(each.value for each in node.keywords if each.arg == "mode")]
    modes = [str(each.value) for each in given if isinstance(each, ast.Constant)]
    is_unknown = len(given) > 1 and not isinstance(given[-1], ast.Constant)
    return is_unknown or any(re.fullmatch(r"[bt]?([wax]|rb?\+)[bt+]*(:\w*)?", m) for m in modes)


def makes_handle(call: str) -> bool:
    return call.rpartition(".")[2] in _MAKES_HANDLE
