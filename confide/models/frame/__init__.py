"""What every research model shares. A model of your own subclasses `WordModel`, or else `DialogueModel`."""
