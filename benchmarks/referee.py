"""OpenSpiel as the referee of policies for games."""

import numpy as np
import pyspiel

import purerl


def exploitability(policy, name: str) -> float:
    game, table = pyspiel.load_game(name), {}

    def visit(state) -> None:
        if state.is_player_node() and (known := state.information_state_string()) not in table:
            seen, mask = np.float32(state.information_state_tensor()), state.legal_actions_mask()
            chances = np.float64(
                purerl.probabilities(policy.of(f"player_{state.current_player()}"), seen, mask=mask)
            )
            table[known] = [(move, chances[move] / chances.sum()) for move in state.legal_actions()]
        for move in state.legal_actions():
            visit(state.child(move))

    visit(game.new_initial_state())
    return pyspiel.exploitability(game, table)


def _move(policy, state, board: tuple[int, ...]) -> int:
    """The policy's move in OpenSpiel's position, shown as PettingZoo shows it."""
    seat, marks = state.current_player(), np.array([list(line) for line in str(state).split()])
    planes = np.stack([marks == "xo"[seat], marks == "xo"[1 - seat]], axis=-1).reshape(*board, 2)
    seen = {"observation": np.int8(planes), "action_mask": np.int8(state.legal_actions_mask())}
    return purerl.act(policy.of(policy.game.players[seat]), seen)


def against_mcts(policy, rollouts: int, games: int) -> tuple[float, float]:
    """The shares of wins and draws in Connect Four, from both seats in turn."""
    game, returns = pyspiel.load_game("connect_four"), []
    for number in range(games):
        evaluator = pyspiel.RandomRolloutEvaluator(1, number)
        bot, state = (
            pyspiel.MCTSBot(game, evaluator, 2.0, rollouts, 100, True, number, False),
            game.new_initial_state(),
        )
        while not state.is_terminal():
            is_ours = state.current_player() == number % 2
            state.apply_action(_move(policy, state, (6, 7)) if is_ours else bot.step(state))
        returns.append(state.returns()[number % 2])
    return returns.count(1) / max(games, 1), returns.count(0) / max(games, 1)


def tic_tac_toe_losses(policy) -> tuple[int, int]:
    """How many games it loses, and of how many, against every sequence of moves and from both seats."""

    def outcomes(state, seat: int) -> list[float]:
        if state.is_terminal():
            return [state.returns()[seat]]
        moves = [_move(policy, state, (3, 3))] if state.current_player() == seat else state.legal_actions()
        return [each for move in moves for each in outcomes(state.child(move), seat)]

    start = pyspiel.load_game("tic_tac_toe").new_initial_state()
    returns = outcomes(start, 0) + outcomes(start, 1)
    return returns.count(-1), len(returns)
