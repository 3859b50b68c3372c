echo the owner's
