# Counts the words of the text that follows --text.
BEGIN {
    for (i = 1; i < ARGC; i += 2)
        if (ARGV[i] == "--text")
            text = tolower(ARGV[i + 1])

    fields = split(text, words, /[^a-z0-9']+/)
    for (i = 1; i <= fields; i++) {
        if (words[i] == "")
            continue
        total++
        if (seen[words[i]]++ == 0)
            distinct++
        if (seen[words[i]] > most) {
            most = seen[words[i]]
            commonest = words[i]
        }
    }
    printf "{\"words\": %d, \"distinct\": %d, \"commonest\": \"%s\"}\n", total, distinct, commonest
}
