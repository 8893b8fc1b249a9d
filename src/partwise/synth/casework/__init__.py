"""What cabinets and desks share: carcasses, doors, drawers and handles, labelled by the last word of a terminal."""
