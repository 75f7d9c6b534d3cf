"""The schemes of Wei Tang's Cobalt framework."""
