from .bench.pretraining import pretrain as pretrain
from .bench.suite import benchmark as benchmark
from .data.check import Findings as Findings
from .data.check import check as check
from .errors import TwfError as TwfError
from .errors import UpdateRefusedError as UpdateRefusedError
from .inference.export import export as export
from .learner import Learner as Learner
from .model.predictor import Predictor as Predictor
from .results import Change as Change
from .results import Evaluation as Evaluation
from .results import Mistake as Mistake
from .results import Prediction as Prediction
from .results import Regression as Regression
from .results import Update as Update
from .runtime.progress import Progress as Progress
from .store.gallery import Gallery as Gallery
from .store.gallery import StoredImage as StoredImage
from .workspace import Workspace as Workspace
from .workspace import forget as forget
from .workspace import history as history
from .workspace import images as images
from .workspace import info as info
from .workspace import load as load
from .workspace import rename as rename
from .workspace import rollback as rollback

__version__: str
