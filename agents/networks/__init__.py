"""The actor and critic that every learner trains, and the networks that suit any domain."""
