name: "__name__"
recipes: ["__name__"]
