"""``assertRecovers``: a caller meets a fault and comes back, a stranger follows, and rules judge what they got."""
