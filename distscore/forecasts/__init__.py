"""The forms that a forecast can take. Each says what one forecast is, and how it is checked and transformed."""
