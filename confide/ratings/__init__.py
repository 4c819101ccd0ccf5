"""People's ratings of replies: what is asked, where it is kept, and what it adds up to."""
