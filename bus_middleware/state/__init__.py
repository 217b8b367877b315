"""Plugin state: values, counts and next-turn injections."""
