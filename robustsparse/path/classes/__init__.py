"""The multinomial loss on the path engine, by Newton's method with no Hessian."""
