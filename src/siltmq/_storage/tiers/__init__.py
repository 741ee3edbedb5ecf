"""The warm and cold tiers: where settled files go as they age."""
