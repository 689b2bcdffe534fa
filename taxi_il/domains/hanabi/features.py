"""The `beliefs` features: what the acting player can work out from its own row. No colour is named in them.

They are the table's numbers, then those of each card, the player's own first, then those of each hint.
"""

from typing import Any

import torch

from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.hanabi.beliefs import (
    Board,
    Hand,
    can_act,
    card_in,
    chance,
    count,
    is_surely,
    newest_possible,
    oldest_unhinted,
    possible_in,
    read_bits,
    read_board,
    read_count,
    read_hand,
    read_height,
    read_touched,
    without_hand,
)
from taxi_il.domains.hanabi.hint_features import HINT_SIZE, append, describe_hints
from taxi_il.domains.hanabi.settings import MAX_RANKS
from taxi_il.domains.hanabi.tables import COLOUR_HINT, DISCARD, PLAY, RANK_HINT
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules

TABLE_SIZE, CARD_SIZE = 32, 22
NOTE = (
    "The beliefs features count cards from the player's own observation. They give each card's chance of being "
    "playable, useless or a last copy, the oldest unhinted card, what each legal hint would touch and reveal, and the "
    "newest touched card that could be playable, on which the teacher's convention rests. They rate no move."
)


def belief_features(domain: Any, device: torch.device) -> Preprocessor:
    game = domain.settings
    hints = domain.num_actions - 2 * game.hand_size
    size = TABLE_SIZE + game.players * game.hand_size * CARD_SIZE + hints * HINT_SIZE
    return domain.reader(write_beliefs, (size,), torch.float32, device)


@compiled
def _describe_table(rules: Rules, row: Array, board: Board, out: Array) -> None:
    deck, tokens = read_count(row, rules.deck_at, rules.fireworks_at), read_count(row, rules.tokens_at, rules.lives_at)
    lives, room = read_count(row, rules.lives_at, rules.discards_at), rules.max_information_tokens - tokens
    score = still_playable = 0
    for colour in range(rules.colors):
        height = read_height(rules, row, colour)
        score += height
        out[height] += 0.5
    for card in range(rules.card_kinds):
        still_playable += int(rules.copies_of[card] & board.useless == 0)
    # After the last card is drawn, each player has one more turn.
    turns_gone = read_count(row, rules.short_hands_at, rules.deck_at)
    spare_discards = deck + rules.players - turns_gone - still_playable
    at = append(out, MAX_RANKS + 1, (tokens == 0, tokens == 1, room == 0, lives == 1, deck == 0, deck == 1))
    at = append(out, at, (spare_discards <= 0, spare_discards == 1, row[rules.hint_target_at] != 0))
    at = append(out, at, (tokens / 4, min(tokens, 3) / 3, lives / rules.max_life_tokens, turns_gone / rules.players))
    at = append(out, at, (2 * deck / rules.num_cards, min(deck, 8) / 8, min(max(spare_discards, -4), 12) / 6))
    at = append(out, at, (2 * score / rules.card_kinds, 2 * still_playable / rules.card_kinds))
    kind, rank = read_bits(row, rules.move_kind_at, 4), read_bits(row, rules.hint_rank_at, rules.ranks)
    at = append(out, at, (kind == 1 << PLAY, kind == 1 << DISCARD, kind == 1 << COLOUR_HINT, kind == 1 << RANK_HINT))
    at = append(out, at, (row[rules.move_result_at] != 0, rank == 1, rank == 1 << (rules.ranks - 1)))
    out[at] = min(rules.card_kinds - score - still_playable, 6) / 3


@compiled
def _describe_belief(board: Board, possible: int, out: Array) -> int:
    playable, useless, critical = board.playable, board.useless, board.critical
    at = append(out, 0, (chance(possible, playable), chance(possible, board.next_playable)))
    at = append(out, at, (chance(possible, useless), chance(possible, critical)))
    return append(out, at, (is_surely(possible, playable), is_surely(possible, useless), possible & playable != 0))


@compiled
def _kinds_in(rules: Rules, hand: Hand) -> tuple[int, int]:
    """All copies of the cards that another player holds, and of those that it holds twice."""
    once = twice = 0
    for slot in range(hand.size):
        copies = rules.copies_of[card_in(hand, slot)]
        once, twice = once | copies, twice | (once & copies)
    return once, twice


@compiled
def _describe_hand(
    rules: Rules, row: Array, board: Board, hand: Hand, places: int, unseen: int, held: int, out: Array
) -> None:
    """`held` are all copies of the cards that are also in another slot, of this hand or of a later player's."""
    touched, was_colour = read_touched(rules, row, places), row[rules.move_kind_at + COLOUR_HINT] != 0
    newest, oldest = newest_possible(rules, hand, touched, board.playable & board.remaining), oldest_unhinted(hand)
    for slot in range(hand.size):
        start = TABLE_SIZE + (places * rules.hand_size + slot) * CARD_SIZE
        card, public = out[start : start + CARD_SIZE], possible_in(rules, hand, slot, board.remaining)
        possible = public if places else public & unseen
        at = _describe_belief(board, possible, card)
        at = append(card, at, ((hand.told_colour >> slot) & 1, (hand.told_rank >> slot) & 1, (touched >> slot) & 1))
        at = append(card, at, (slot == oldest, slot == newest and was_colour, slot == newest and not was_colour))
        card[at] = count(public) / rules.num_cards
        if places:
            copies, rank = rules.copies_of[card_in(hand, slot)], rules.rank_of[card_in(hand, slot)]
            is_playable, is_critical = copies & board.playable != 0, copies & board.critical != 0
            at = append(card, at + 1, (is_playable, copies & board.next_playable != 0, copies & board.useless != 0))
            at = append(card, at, (is_critical, is_critical and slot == oldest, copies & held != 0))
            append(card, at, (rank / 4, is_critical * (rules.ranks - rank) / 4))
        else:
            at = append(card, at + 1, (chance(public, board.playable), chance(possible, held)))
            # Whether playing it would make another player's card playable.
            card[at] = chance(possible, _below(rules, held & board.next_playable))
            for rank in range(rules.ranks):
                card[at + 1 + rank] = chance(possible, rules.cards_of_ranks[1 << rank])


@compiled
def _below(rules: Rules, cards: int) -> int:
    """The cards of one rank less. None of `cards` has the lowest rank."""
    below = 0
    for card in range(1, rules.card_kinds):
        below |= rules.copies_of[card - 1] if rules.copies_of[card] & cards else 0
    return below


@compiled
def write_beliefs(rules: Rules, row: Array, out: Array) -> None:
    """They stay zero for a player who is waiting."""
    if not can_act(rules, row):
        return
    board = read_board(rules, row)
    _describe_table(rules, row, board, out[:TABLE_SIZE])
    unseen, held, held_twice = board.remaining, 0, 0
    # The viewer's own hand comes last, when all the cards that it can see are counted.
    for places in range(rules.players - 1, -1, -1):
        hand = read_hand(rules, row, places)
        if places:
            once, twice = _kinds_in(rules, hand)
            unseen, held, held_twice = without_hand(rules, unseen, hand), held | once, held_twice | twice | held & once
            describe_hints(
                rules, row, board, hand, places, out[TABLE_SIZE + rules.players * rules.hand_size * CARD_SIZE :]
            )
        _describe_hand(rules, row, board, hand, places, unseen, held_twice if places else held, out)
