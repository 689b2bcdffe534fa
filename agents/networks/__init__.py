"""One actor and one critic for each kind of features.

An actor maps features [samples, ...] to logits or means. A critic maps [samples, agents, ...] to [samples, agents].
"""
