"""The methods by name, and what is needed to write another."""

from twf.methods.base import Batch, Feed, Group, Method, Step, Task
from twf.methods.losses import forward_together, masked_ce
from twf.runtime.plugins import Registry
from twf.settings import Options

__all__ = ["METHODS", "Batch", "Feed", "Group", "Method", "Options", "Step", "Task", "forward_together", "masked_ce"]

MethodSpec = str | type[Method]

# In the order of the paper's tables.
METHODS = Registry(
    "method",
    Method,
    joint="plain:Joint",
    finetune="plain:Finetune",
    oewc="oewc:OnlineEWC",
    lwf="lwf:LwF",
    er="replay:ER",
    co2l="co2l:CO2L",
    icarl="icarl:ICaRL",
    derpp="replay:DERpp",
    er_ace="replay:ERACE",
    twf="twf.method:TwF",
    frozen="plain:Frozen",
    twf_plus="twf.plus:TwFPlus",
    # Later methods, made for a pretrained ViT.
    simplecil="simplecil:SimpleCIL",
    fecam="fecam:FeCAM",
    ranpac="ranpac:RanPAC",
    slca="slca:SLCA",
    l2p="l2p:L2P",
    dualprompt="dualprompt:DualPrompt",
    coda_prompt="coda_prompt:CodaPrompt",
    inflora="inflora:InfLoRA",
)
