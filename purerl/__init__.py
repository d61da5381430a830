from purerl.edge.envs.registered import register
from purerl.edge.train import train
from purerl.edge.settings_files import preset
from purerl.experiments.overrides import configure
register()
