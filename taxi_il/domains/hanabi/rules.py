"""The rules of Hanabi. Small integers pass through `int`, since uncompiled NumPy would not widen them."""

from taxi_il.domains.hanabi.settings import MAX_COLOURS, MAX_DECK, MAX_HAND, MAX_PLAYERS
from taxi_il.domains.hanabi.tables import COLOUR_HINT, DISCARD, PLAY, RANK_HINT
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World, record
from taxi_il.sim.stepping import Result
from taxi_il.sim.streams import draw_below

FINISHED, OUT_OF_LIVES = 1, 2
NOBODY = -1

WORLD = record(
    "turn turns_left dealt tokens lives score mover move_kind hint_target hint_value touched move_slot move_card",
    "has_scored has_won_token has_chosen_deck",
    discards="i8",
    fireworks=("i1", (MAX_COLOURS,)),
    hand_sizes=("i1", (MAX_PLAYERS,)),
    hands=("i1", (MAX_PLAYERS, MAX_HAND)),
    deck=("i1", (MAX_DECK,)),
    knowledge=("i8", (MAX_PLAYERS, MAX_HAND)),
    chosen_deck=("i1", (MAX_DECK,)),
)
"""A hand's oldest card is first. `discards`, `touched` and a card's `knowledge` hold their bits of the observation.

The fields from `mover` to `has_won_token` describe the last move. Once the game is over, the `turn` is `NOBODY`'s.
"""


@compiled
def seat_after(rules: Rules, seat: int, places: int) -> int:
    """Round the table, without a division."""
    return seat + places - (rules.players if seat + places >= rules.players else 0)


@compiled
def _decode_hint(rules: Rules, action: int) -> tuple[int, int, int]:
    """Its kind, how many places on its target sits, and the colour or rank that it names."""
    if action < rules.first_rank_hint:
        index = action - rules.first_colour_hint
        return COLOUR_HINT, 1 + index // rules.colors, index % rules.colors
    index = action - rules.first_rank_hint
    return RANK_HINT, 1 + index // rules.ranks, index % rules.ranks


@compiled
def encode_hint(rules: Rules, places: int, index: int) -> tuple[int, int, int]:
    """The kind, the value and the action of a hint to one player. `index` counts the colours, and then the ranks."""
    if index < rules.colors:
        return COLOUR_HINT, index, rules.first_colour_hint + (places - 1) * rules.colors + index
    return RANK_HINT, index - rules.colors, rules.first_rank_hint + (places - 1) * rules.ranks + index - rules.colors


@compiled
def _deal(rules: Rules, world: World, seat: int) -> None:
    slot = int(world.hand_sizes[seat])
    world.hands[seat, slot], world.knowledge[seat, slot] = world.deck[world.dealt], (1 << rules.card_kinds) - 1
    world.hand_sizes[seat] = slot + 1
    world.dealt += 1


@compiled
def start(rules: Rules, world: World) -> None:
    for place in range(rules.num_cards):
        if world.has_chosen_deck:
            world.deck[place] = world.chosen_deck[place]
        else:
            other = draw_below(world, place + 1)
            world.deck[place] = world.deck[other]
            world.deck[other] = rules.sorted_deck[place]
    world.turn, world.turns_left, world.dealt, world.mover = 0, rules.players, 0, NOBODY
    world.tokens, world.lives, world.score, world.discards = rules.max_information_tokens, rules.max_life_tokens, 0, 0
    world.move_kind = world.hint_target = world.hint_value = world.touched = world.move_slot = world.move_card = 0
    world.has_scored = world.has_won_token = False
    for colour in range(rules.colors):
        world.fireworks[colour] = 0
    for seat in range(rules.players):
        world.hand_sizes[seat] = 0
        for _ in range(rules.hand_size):
            _deal(rules, world, seat)


@compiled
def _give_up_card(rules: Rules, world: World, seat: int, slot: int, is_play: bool) -> None:
    card, last = int(world.hands[seat, slot]), int(world.hand_sizes[seat]) - 1
    for later in range(slot, last):
        world.hands[seat, later] = world.hands[seat, later + 1]
        world.knowledge[seat, later] = world.knowledge[seat, later + 1]
    world.hand_sizes[seat], world.knowledge[seat, last] = last, 0
    colour, rank = rules.colour_of[card], rules.rank_of[card]
    scores = is_play and world.fireworks[colour] == rank
    if scores:
        world.fireworks[colour] = rank + 1
        world.score += 1
    else:
        left = rules.copies_of[card] & ~world.discards
        world.discards |= left & -left
        world.lives -= int(is_play)
    wins_token = (not is_play or (scores and rank == rules.ranks - 1)) and world.tokens < rules.max_information_tokens
    world.tokens += int(wins_token)
    world.move_kind, world.move_slot, world.move_card = PLAY if is_play else DISCARD, slot, card
    world.has_scored, world.has_won_token = scores, is_play and wins_token


@compiled
def _hint(rules: Rules, world: World, seat: int, action: int) -> None:
    kind, places, value = _decode_hint(rules, action)
    target, touched = seat_after(rules, seat, places), 0
    named = rules.kinds_of_colour[value] if kind == COLOUR_HINT else rules.kinds_of_rank[value]
    others = ((1 << rules.card_kinds) - 1) & ~named
    told = 1 << (rules.card_kinds + value + (0 if kind == COLOUR_HINT else rules.colors))
    for slot in range(int(world.hand_sizes[target])):
        is_touched = (named >> int(world.hands[target, slot])) & 1
        known = world.knowledge[target, slot]
        world.knowledge[target, slot] = (known & ~others) | told if is_touched else known & ~named
        touched |= is_touched << slot
    world.tokens = max(world.tokens - 1, 0)
    world.move_kind, world.hint_target, world.hint_value, world.touched = kind, target, value, touched


@compiled
def advance(rules: Rules, world: World, actions: Array, out: Result) -> int:
    """A GPU does not check actions. So an illegal one is played as well as it can be, and none leaves the arrays."""
    seat, score_before = int(world.turn), int(world.score)
    action = min(max(int(actions[seat]), 0), rules.num_actions - 1)
    # The last round gives each player one turn, so whoever acts has a full hand.
    world.turns_left -= int(world.dealt == rules.num_cards)
    if action < rules.first_colour_hint:
        is_play = action >= rules.hand_size
        _give_up_card(rules, world, seat, action - rules.hand_size if is_play else action, is_play)
    else:
        _hint(rules, world, seat, action)
    outcome = FINISHED if world.turns_left == 0 or world.score == rules.card_kinds else 0
    if world.lives == 0:
        outcome, world.score = OUT_OF_LIVES, 0
    if not outcome and action < rules.first_colour_hint and world.dealt < rules.num_cards:
        _deal(rules, world, seat)
    world.mover, world.turn = seat, NOBODY if outcome else seat_after(rules, seat, 1)
    for player in range(rules.players):
        out.reward[player] = world.score - score_before
    return outcome
