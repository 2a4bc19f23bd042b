FROM sets SEMI JOIN members ON owner = "user";
