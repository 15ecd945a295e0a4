# A made-up bike hire's help centre. Each entry is a question and the sentence of the article that answers it.
Prices:
  How much is a single ride?: A single ride costs 2 euros for the first 30 minutes.
  What does each extra minute cost?: Each extra minute costs 10 cents.
  How much is a day pass?: A day pass costs 9 euros and lasts 24 hours.
  Is there a student discount?: A student card earns a 30 percent discount on any plan.
Membership:
  What does yearly membership cost?: Yearly membership costs 95 euros.
  How do I cancel my membership?: Cancel your membership under Account, at any time.
  Can I pause my plan over the winter?: You can pause a plan for up to three months a year.
  What is the minimum age to join?: The minimum age is 16.
Unlocking a bike:
  How do I unlock a bike?: Scan the code on the handlebar to unlock a bike.
  What if my phone has no signal?: With no signal, type your six-digit key on the dock.
  How many bikes can I unlock at once?: One account can unlock four bikes at once.
  Can I reserve ahead?: You can reserve a bike ten minutes ahead.
Returning a bike:
  Where can I return a bike?: Return a bike to any dock with a free slot.
  What if the station is full?: When a station is full, the app adds 15 free minutes to reach the next.
  What does the green light mean?: A green light means that the ride has ended.
  Is there a fee for parking on the street?: Parking on the street carries a fee of 25 euros.
Electric bikes:
  How far does an electric bike go?: An electric bike goes about 60 kilometres on a charge.
  What is the top speed?: The motor helps up to a top speed of 25 kilometres an hour.
  What happens if the battery runs out?: If the battery runs out, you can still pedal.
  Do electric bikes cost more?: Electric bikes cost 1 euro more a ride.
Payments and refunds:
  Which cards do you accept?: We accept all major credit and debit cards.
  How long do refunds take?: Refunds take five working days.
  Why is there a deposit on my statement?: A deposit of 50 euros is held during your first ride.
  Where do I find my receipts?: Receipts are under Account, then History.
Damage and theft:
  How do I report damage?: Report damage with the red button on the dock.
  What if I get a flat tyre?: With a flat tyre, dock the bike and the ride is free.
  What do I owe if the bike is stolen?: If a bike is stolen you owe at most 300 euros.
  Do I need a police report after a theft?: Send us a police report within two days of a theft.
Safety:
  Do I have to wear a helmet?: A helmet is advised but not required.
  Do the lamps work at night?: The lamps switch on by themselves at night.
  Can I carry a passenger?: You may not carry a passenger.
  Am I insured in an accident?: Every rider is insured for an accident, up to 1 million euros.
Opening hours:
  What are your opening hours?: Stations are open at all hours.
  When can I call support?: Call support from 7 in the morning to 10 at night.
  Do you close when it snows?: We close only when it snows more than ten centimetres.
  Are you open on public holidays?: We are open on public holidays.
Lost property:
  Where is lost property kept?: Lost property is kept at the central depot.
  How long do you hold things that were found?: We hold things that were found for 30 days.
  Can you post an item back to me?: We can post an item back for 6 euros.
  I left my bag in the basket, what now?: If you left a bag in the basket, message us the bike's number.
