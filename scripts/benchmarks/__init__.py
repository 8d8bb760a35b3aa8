"""What compare.sh and scale.sh measure, and the page that they write."""
