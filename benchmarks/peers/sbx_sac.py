"""SBX on the job of pendulum-sac.toml. It has Stable-Baselines3's interface."""

from sb3_sac import main
from sbx import SAC

main(SAC)
