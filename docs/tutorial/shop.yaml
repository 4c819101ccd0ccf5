retrieval:
  fallback: I'm sorry, I can't help with that here. Our team can, through Contact us.
