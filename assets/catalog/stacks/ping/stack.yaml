name: ping
recipes: [ping]
