"""The floating-point reference: equations 1-8 of Loo and Teh, and the figure stage."""
